"""Small versions of the networks that people train on CIFAR-10, with random weights."""

import torch
from torch import nn
from torch.nn import functional


def conv_bn(inputs, outputs, size=3, stride=1, groups=1, activation=nn.ReLU):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class InvertedResidual(nn.Module):
    """Expand, depthwise, squeeze and excite, project."""

    def __init__(self, width, activation, gate):
        super().__init__()
        wide = 2 * width
        self.widen = nn.Sequential(
            conv_bn(width, wide, 1, activation=activation),
            conv_bn(wide, wide, 5, groups=wide, activation=activation),
        )
        self.excite = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, 4, 1), nn.ReLU(), nn.Conv2d(4, wide, 1), gate()
        )
        self.project = conv_bn(wide, width, 1, activation=nn.Identity)

    def forward(self, x):
        wide = self.widen(x)
        return x + self.project(wide * self.excite(wide))


def mobile():
    return nn.Sequential(
        conv_bn(3, 8, stride=2, activation=nn.ReLU6),
        InvertedResidual(8, nn.Hardswish, nn.Hardsigmoid),
        InvertedResidual(8, nn.SiLU, nn.Sigmoid),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(8, 10),
    )


class Transformer(nn.Module):
    def __init__(self, width=24):
        super().__init__()
        self.patches = nn.Conv2d(3, width, 8, 8)
        self.token = nn.Parameter(torch.randn(1, 1, width))
        self.positions = nn.Parameter(torch.randn(1, 17, width))
        self.stock = nn.TransformerEncoderLayer(width, 3, 48, 0.1, "gelu", batch_first=True)
        self.qkv, self.norm = nn.Linear(width, 3 * width), nn.LayerNorm(width)
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.positions
        x = self.stock(x)
        batch, length, width = x.shape
        q, k, v = self.qkv(x).reshape(batch, length, 3, 2, -1).permute(2, 0, 3, 1, 4).unbind(0)
        attended = functional.scaled_dot_product_attention(q, k, v)
        scores = torch.einsum("bhid,bhjd->bhij", q, k).softmax(-1)
        x = x + (attended + scores @ v).transpose(1, 2).reshape(batch, length, width)
        return self.head(self.norm(x)[:, 0])


class Branches(nn.Module):
    """Dense connections, a channel shuffle, and the shortcut that slices and pads."""

    def __init__(self):
        super().__init__()
        self.stem, self.grouped = conv_bn(3, 8), conv_bn(16, 16, groups=2, activation=nn.PReLU)
        self.dense = nn.Sequential(nn.BatchNorm2d(8), nn.ELU(), nn.Conv2d(8, 8, 3, 1, 2, 2))
        self.down = conv_bn(16, 24, stride=2, activation=nn.Identity)
        self.head = nn.Sequential(
            nn.Linear(96, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Linear(16, 10)
        )

    def forward(self, x):
        x = functional.max_pool2d(self.stem(x), 3, 2, ceil_mode=True)
        x = self.grouped(torch.cat([x, self.dense(x)], 1))
        n, c, h, w = x.shape
        x = x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)
        x = (self.down(x) + functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 4, 4))).relu()
        x = functional.avg_pool2d(x, 5, 4, 0, ceil_mode=True)
        return self.head(x.view(x.size(0), -1)).log_softmax(1)


class Unusual(nn.Module):
    """Resizing, other normalisations, shifted windows and padding by reflection."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Upsample(size=40, mode="bilinear"),
            nn.Conv2d(3, 8, 3, 4, 1, padding_mode="reflect"),
            nn.GroupNorm(2, 8),
            nn.Mish(),
            nn.ConvTranspose2d(8, 8, 3, 2, 1, 1),
            nn.InstanceNorm2d(8, affine=True),
            nn.LeakyReLU(0.1),
            nn.PixelUnshuffle(2),
            nn.LocalResponseNorm(3, alpha=0.5),
            nn.Upsample(scale_factor=2),
            nn.GELU("tanh"),
        )
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        x = torch.roll(self.body(x), (2, -3), (2, 3))
        left, right = x.chunk(2, 1)
        x = torch.cat([left.flip(3), torch.where(right > 0, right, left.clamp(min=-0.5))], 1)
        pooled = (
            x.amax((2, 3))
            + x[:, :, 1:-1].std((2, 3))
            + x.mean((2, 3), keepdim=True).squeeze(3).squeeze(2)
        )
        return self.head(functional.normalize(pooled)).softmax(1)


MODELS = {"mobile": mobile, "transformer": Transformer, "branches": Branches, "unusual": Unusual}


def build(name):
    torch.manual_seed(0)
    model = MODELS[name]()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            for tensor in module.running_mean, module.running_var, module.weight, module.bias:
                nn.init.uniform_(tensor, 0.5, 1.5)
    return model.eval()


def export(model, path, opset, dynamo=False, any_batch=False):
    options = {}
    if any_batch and dynamo:
        options = {"dynamic_shapes": ({0: torch.export.Dim("batch")},)}
    elif any_batch:
        options = {"dynamic_axes": {"pixels": {0: "batch"}}}
    example = (torch.zeros(2 if any_batch else 1, 3, 32, 32),)
    torch.onnx.export(
        model, example, path, input_names=["pixels"], opset_version=opset, dynamo=dynamo, **options
    )
    return path

"""A pytest plugin: nbval runs each lesson once for each of some backends."""

import pytest
from nbval.plugin import IPyNbFile


class Lesson(IPyNbFile):
    def __init__(self, *, backend, **kwargs):
        super().__init__(**kwargs)
        self.backend = backend

    def setup(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("COURSE_BACKEND", self.backend)  # for the Jupyter kernel that starts now
            super().setup()


class LessonRuns:
    def __init__(self, backends):
        self.backends = backends

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self):
        nodes = yield
        lessons = [
            Lesson.from_parent(
                node.parent, path=node.path, nodeid=f"{node.nodeid}[{backend}]", backend=backend
            )
            for node in nodes
            if isinstance(node, IPyNbFile)
            for backend in self.backends
        ]
        return lessons or nodes

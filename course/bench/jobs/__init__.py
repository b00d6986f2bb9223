"""The jobs. Each goes through the public interface, with its data already on the device."""

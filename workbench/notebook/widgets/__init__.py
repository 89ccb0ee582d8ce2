"""The widgets. Each has its Python side here, and its JavaScript in `static`."""

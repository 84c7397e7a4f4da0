"""One reader a file format, each `read(path, key, shape, picks)`.

A reader returns the picked values of the array `key` in float32. It raises ValueError, with the
fault as its message, if there is no such array of real numbers or if that has another shape.
"""

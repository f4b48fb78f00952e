"""Calls of the CUDA driver and of NCCL that raise a Failure when they return an error."""

import ctypes
import os


class Failure(Exception):
    """The test has failed, for the reason in the message."""


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_ubyte * 128)]


class Driver:
    """The CUDA driver."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def call(self, name: str, *args: object) -> None:
        result = getattr(self.library, name)(*args)
        if result != 0:
            text = ctypes.c_char_p()
            self.library.cuGetErrorString(result, ctypes.byref(text))
            raise Failure("{}: {}".format(name, (text.value or b"CUDA error %d" % result).decode()))

    def number(self, name: str, *args: object) -> int:
        value = ctypes.c_int()
        self.call(name, ctypes.byref(value), *args)
        return value.value

    def handle(self, name: str, *args: object) -> ctypes.c_void_p:
        value = ctypes.c_void_p()
        self.call(name, ctypes.byref(value), *args)
        return value


class Nccl:
    """The library under test."""

    def __init__(self, path: str) -> None:
        try:
            self.library = ctypes.CDLL(path, os.RTLD_NOW)
        except OSError as error:
            raise Failure("dlopen: {}".format(error)) from None
        version = ctypes.c_int()
        self.call("ncclGetVersion", ctypes.byref(version))
        self.version = version.value

    def call(self, name: str, *args: object) -> None:
        if not hasattr(self.library, name):
            raise Failure("the library lacks " + name)
        result = getattr(self.library, name)(*args)
        if result != 0:
            self.library.ncclGetErrorString.restype = ctypes.c_char_p
            raise Failure("{}: {}".format(name, self.library.ncclGetErrorString(result).decode()))

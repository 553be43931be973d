"""Replaces a file all at once."""

import contextlib
import os
import stat

type FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, content: str | bytes) -> None:
    """Whatever fails, `path` holds either its old content or all of the new."""
    data, mode = content.encode("ascii") if isinstance(content, str) else content, None
    with contextlib.suppress(FileNotFoundError):
        mode = os.stat(os.fspath(path)).st_mode
    if mode is not None and not stat.S_ISREG(mode):  # A pipe or a device is not ours to replace.
        with open(path, "wb") as file:
            file.write(data)
        return
    if mode is not None:  # A rename would not ask whether the file itself may be written.
        os.close(os.open(path, os.O_WRONLY))
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".hmmc-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if mode is not None:
                os.chmod(draft, stat.S_IMODE(mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)

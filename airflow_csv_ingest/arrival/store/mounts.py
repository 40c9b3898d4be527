"""Telling a network mount from a local disk.

On a mount, change times come from another machine's clock. If that one is slow, a growing file looks long finished.
"""

from pathlib import Path

_NETWORK_TYPES = ("nfs", "cifs", "smb", "fuse", "9p", "ceph", "gluster", "lustre", "afs", "virtiofs", "drvfs")


def network_mount_of(folder: str) -> str | None:
    """Return the network mount that holds a folder, or None. The mount itself is not touched, since it may hang."""
    try:
        lines = Path("/proc/mounts").read_text(errors="replace").splitlines()
    except OSError:
        return folder  # it may be on one
    types = {}
    for line in lines:
        _, mount_point, filesystem_type, *_ = line.split()
        types[mount_point.replace("\\040", " ")] = filesystem_type
    for above in map(str, (folder, *Path(folder).parents)):
        if above in types:
            return above if types[above].startswith(_NETWORK_TYPES) else None
    return None

"""Make the bunny that curvbench ships from the watertight one in Debian's glmark2-data.

    apt-get download glmark2-data && dpkg-deb -x glmark2-data_*.deb glmark2
    python scripts/make_bunny.py glmark2/usr/share/glmark2/models/bunny.obj bunny.npz

The shipped file is frozen: scores on the `bunny` tasks hold for that file only.
"""

import argparse
import hashlib
from pathlib import Path

import gpytoolbox
import numpy as np
import trimesh

SOURCE_SHA256 = "bff773d28c62e80187b2dfa8c6c8cc771a4c7707ddcdcf2e515913d322d1f548"
EDGE_LENGTH = 0.0644  # Gives about 2,500 vertices.
ITERATIONS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="bunny.obj of glmark2-data 2023.01")
    parser.add_argument("out", type=Path, help="the .npz file to write")
    paths = parser.parse_args()
    if hashlib.sha256(paths.source.read_bytes()).hexdigest() != SOURCE_SHA256:
        parser.error(f"{paths.source} is not bunny.obj of glmark2-data 2023.01")

    scan = trimesh.load_mesh(paths.source, process=False)
    vertices, faces = gpytoolbox.remesh_botsch(
        np.array(scan.vertices), np.array(scan.faces, np.int32), ITERATIONS, EDGE_LENGTH
    )
    x, y, z = vertices.T
    upright = np.stack([x, -z, y], axis=1)  # The scan has y up; plots have z up.
    np.savez_compressed(paths.out, vertices=upright.astype("<f4"), faces=faces.astype("<u2"))

    made = trimesh.Trimesh(upright, faces, process=False)
    print(
        f"{len(vertices)} vertices, {len(faces)} faces, {made.area / scan.area:.1%} of the area, "
        f"smallest angle {np.degrees(made.face_angles.min()):.1f}°"
    )


if __name__ == "__main__":
    main()

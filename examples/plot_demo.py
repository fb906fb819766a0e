"""Plots what boltzmann_demo saved: plot_demo.py results.npy picture.png"""

import sys

import numpy as np
from matplotlib.figure import Figure

PHOTON_DENSITY, MATTER_DENSITY = 5, 2


def main(results: str, picture: str) -> None:
    data = np.load(results)
    k, x, y = data["p"][:, 0], data["t"][0], data["y"]
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    photons, matter = figure.subplots(1, 2)
    image = photons.pcolormesh(x, k, y[:, :, PHOTON_DENSITY], cmap="RdBu_r", vmin=-4, vmax=4)
    photons.set(yscale="log", ylim=(1e-3, k[-1]), xlabel="ln a", ylabel="k (1/Mpc)", title="Photon density contrast")
    figure.colorbar(image)
    for i in range(len(k) - 1, 0, -60):
        matter.semilogy(x, np.abs(y[i, :, MATTER_DENSITY]), label=f"k = {k[i]:.2g}")
    matter.set(xlabel="ln a", title="Dark matter density contrast", ylim=(1e-4, None))
    matter.legend(fontsize="small")
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])

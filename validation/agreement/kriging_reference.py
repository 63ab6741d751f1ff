"""Store libKriging's likelihood and predictions, for the tests to compare with ours.

libKriging fits each case, and its parameters are translated to ours. The tests hold them fixed.
Needs the ``benchmark`` extra:

    python -m validation.agreement.kriging_reference
"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pylibkriging

TARGET = Path(__file__).parents[1] / "reference" / "libkriging.json"
NOISE = np.linspace(0.005, 0.05, 40)
CASES = [
    *(
        {"warping": ["kumaraswamy", "ordinal(4)"], "kernel": kernel, "noise": NOISE}
        for kernel in ("matern5_2", "matern3_2", "gauss", "exp")
    ),
    {"warping": ["kumaraswamy", "ordinal(4)"], "kernel": "matern5_2", "noise": 0},
    {"warping": ["none", "ordinal(4)"], "kernel": "exp", "noise": 0},
    {"warping": ["none", "categorical(4,2)"], "kernel": "matern3_2", "noise": NOISE},
    {
        "warping": ["kumaraswamy", "ordinal(4)"],
        "kernel": "gauss",
        "noise": NOISE,
        "trend": "linear",
    },
]


def our_params(peer, case, span):
    """Translate libKriging's parameters, in the order of ``WarpedKriging.param_names``."""
    theta, warp = peer.theta().ravel(), peer.warp_params().ravel()
    if case["warping"][0] == "kumaraswamy":
        first_range, exponents, warp = theta[0], np.exp(warp[:2]), warp[2:]
    else:
        first_range, exponents = theta[0] / span, []
    if case["warping"][1].startswith("ordinal"):
        positions = np.append(0, np.exp(warp).cumsum())
        second_range, levels = theta[1] / positions[-1], positions / positions[-1]
    else:
        # libKriging has a range for each axis, which rescaling that axis absorbs.
        second_range, levels = 1.0, (warp.reshape(2, 4).T / theta[1:]).ravel()
    variance = [peer.sigma2()] if np.any(case["noise"]) else []
    return [first_range, second_range, *exponents, *levels, *variance]


def run(case, exog, endog, new):
    peer = pylibkriging.WarpKriging(
        endog,
        exog,
        case["warping"],
        case["kernel"],
        regmodel=case.get("trend", "constant"),
        optim="BFGS",
        noise=case["noise"] if np.any(case["noise"]) else None,
    )
    mean, sd = (np.ravel(part) for part in peer.predict(new)[:2])
    params = our_params(peer, case, np.ptp(exog[:, 0]))
    return {"options": case, "params": params, "llf": peer.logLikelihood(), "mean": mean, "sd": sd}


def main():
    rng = np.random.default_rng(0)
    x, level = rng.random(40), rng.integers(4, size=40)
    endog = np.sin(2 * np.pi * x) + np.take([0, 0.4, 0.9, 1.5], level) + rng.normal(0, 0.05, 40)
    exog = np.column_stack([x, level])
    # Within the training range, since beyond it libKriging's Kumaraswamy warp is flat.
    new = np.column_stack([np.linspace(0.05, 0.95, 12), np.arange(12) % 4])
    cases = [run(case, exog, endog, new) for case in CASES]
    stored = {"version": version("pylibkriging"), "exog": exog, "endog": endog, "new": new}
    TARGET.parent.mkdir(exist_ok=True)
    TARGET.write_text(json.dumps({**stored, "cases": cases}, default=np.ndarray.tolist) + "\n")


if __name__ == "__main__":
    main()

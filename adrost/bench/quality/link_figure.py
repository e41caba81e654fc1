"""The figure of NMI against the link's rate and loss."""

from operator import attrgetter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from adrost.bench.quality.parts import LOSSES, MODEMS, average_nmi
from adrost.bench.quality.suite import DEFAULT_LOSS, DEFAULT_MODEM, INVENTED_MISSIONS, INVENTED_PAIRS, QualitySuite
from adrost.bench.quality.table import average_runs

_COLOURS = dict(zip(INVENTED_MISSIONS, ("#0072B2", "#009E73", "#D55E00"), strict=True))


def save_link_figure(suite: QualitySuite, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    figure.suptitle("Real photographs in an invented order, emulated modems")
    rate_axes, loss_axes = figure.subplots(1, 2, sharey=True)
    results_by_modem = [suite.simulate_missions(INVENTED_MISSIONS, modem=modem) for modem in MODEMS]
    for name in results_by_modem[0]:
        rates = [average_runs(results, attrgetter("bytes_per_hour"))[name] for results in results_by_modem]
        nmi_values = [average_nmi(results)[name] for results in results_by_modem]
        rate_axes.plot(np.array(rates), np.array(nmi_values), "o-", c=_COLOURS[name], label=name)
    nmi_by_loss = [average_nmi(suite.simulate_missions(INVENTED_PAIRS, loss=loss)) for loss in LOSSES]
    for name in nmi_by_loss[0]:
        loss_axes.plot(LOSSES, np.array([nmi[name] for nmi in nmi_by_loss]), "o-", c=_COLOURS[name])
    rate_axes.set(xscale="log", xlabel=f"bytes per hour per node, at loss {DEFAULT_LOSS}", ylabel="NMI", ylim=(0, 1.02))
    loss_axes.set(xlabel=f"fraction of packets lost, on {DEFAULT_MODEM}")
    rate_axes.legend(loc="lower right", ncols=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)

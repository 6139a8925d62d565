"""A point's cells run and reduced in this process, with no store."""

import numpy as np

from ubusweep.measurements import measurement_at, pose_problem
from ubusweep.simulate import Simulation, tile_size
from ubusweep.study.cells import Point, Tile
from ubusweep.study.spec import Study
from ubusweep.targets import Gaussian


class InMemory:
    def __init__(self, target, d, h, scheme="ubu", dynamics=None, measure=None, **run):
        tables = {"grid": {"d": d, "h": h}, "run": {"keep": 0} | run, "measure": measure or {}}
        study = Study(target=target, dynamics={"schemes": scheme} | (dynamics or {}), **tables)
        self.target, self.point = study.build_target(d), Point(scheme, d, h)
        self.problem = pose_problem(study, self.target)
        self.measurement = measurement_at(self.problem, self.point)

    def simulation(self, seeds, sink=None, chunk_draws=1):
        return Simulation(self.problem, self.target, Tile(self.point, tuple(seeds)), chunk_draws, sink)

    def records(self, seeds):
        size, rows = tile_size(self.problem, self.target), []
        for tile in sorted({seed // size for seed in seeds}):
            simulation = self.simulation([seed for seed in seeds if seed // size == tile])
            for _ in simulation.legs():
                pass
            rows += [record for _, _, record in simulation.results()]
        return np.array(rows)

    def estimate(self, seeds=range(8)):
        """Each metric's results, with NaN for those that there are none of."""
        records = self.records(seeds)
        eigenvalues = self.target.eigenvalues if isinstance(self.target, Gaussian) else None
        values = self.measurement.estimate(lambda: [records]) | self.measurement.predict(eigenvalues)
        missing = {name: variable.missing for name, variable in self.measurement.variables.items()}
        return {
            metric: missing | {name: pair[index] for name, pair in values.items() if pair[index] is not None}
            for index, metric in enumerate("Px")
        }

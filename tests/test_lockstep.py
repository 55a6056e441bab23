import numpy as np

from lvmodels.lockstep import in_lockstep


def test_jobs_take_each_step_together_and_return_in_their_own_order():
    taken = []

    def job(name, n_steps):
        for step in range(n_steps):
            taken.append(f"{name}{step}")
            yield
        return name

    assert in_lockstep([job("a", 3), job("b", 0), job("c", 2)]) == ["a", "b", "c"]
    assert taken == ["a0", "c0", "a1", "c1", "a2"]


def test_a_job_that_pauses_keeps_its_handling_of_floating_point_errors_to_itself():
    def job(how):
        with np.errstate(divide=how):
            yield
            return np.geterr()["divide"]

    before = np.geterr()
    assert in_lockstep([job("ignore"), job("raise")]) == ["ignore", "raise"]
    assert np.geterr() == before

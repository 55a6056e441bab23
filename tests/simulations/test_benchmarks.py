import pandas as pd

from simulations.benchmarks.side_by_side import summarised


def test_ratios_pair_each_seeds_times_and_a_peer_that_ran_once_meets_all_of_ours():
    runs = [("lvmodels", 1, 1.0), ("lvmodels", 2, 2.0), ("lvmodels", 3, 4.0), ("slow", 1, 100.0)]
    runs += [("quick", 1, 9.0), ("quick", 2, 4.0), ("quick", 3, 12.0)]
    frame = pd.DataFrame(runs, columns=["package", "seed", "seconds"])
    frame = frame.assign(job="fit", target=5, excess_error=0.0, as_accurate=frame["seed"] != 2)
    table = summarised(frame).set_index("package")[["seeds", "ratio", "lowest", "as_accurate"]]
    assert table.loc["quick"].tolist() == [3, 3.0, 2.0, False]
    assert table.loc["slow"].tolist() == [1, 50.0, 25.0, True]

"""Pictures of a forest."""


def test_plots_draw_what_the_tables_hold(grown):
    n_leaves = sum(0 in leaf.trees for leaf in grown.trees.leaves)
    assert len(grown.plot_tree(0).axes[0].texts) == 2 * n_leaves - 1
    assert len(grown.plot_importance().axes[0].patches) == 4
    assert grown.plot_coverage().axes[0].lines[0].get_ydata()[-1] == 100 * grown.coverage().iloc[-1]
    assert len(grown.plot_partial_dependence("age").axes[0].lines) == 6

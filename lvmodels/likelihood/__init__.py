"""The one likelihood of ordinal and mixed items, behind fits, samplers, scores and curves.

A person's log-likelihood has three parts:

- a *parameter map* gives their standard `Form`: slopes and cuts on standard normal variables.
  People of one group share one (`shared`);
- each item's *family* turns the form into a table of log-probabilities at a grid's nodes (`cells`);
- an *integrator* sums the rows that the person's answers select, and integrates the factors out:
  on a grid in all of them (`quadrature`), or one site at a time (`propagation`).

PyTensor differentiates the first two. The loops over people (`mixture`, `bundles`, `products`,
`sweeps`) know no model.
"""

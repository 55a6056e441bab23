from .estimators import LVForest as LVForest
from .estimators import LVTree as LVTree
from .grown import GrownForest as GrownForest
from .scale.links import marker_delta_scores as marker_delta_scores

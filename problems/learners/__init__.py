"""Each learner's objective, in a file that reads like its formula."""

from lapmcm.problems.learners._common import graph_term
from lapmcm.problems.learners._lapmcm import lapmcm_dual, lapmcm_primal
from lapmcm.problems.learners._laprls import laprls_primal
from lapmcm.problems.learners._lapsvm import lapsvm_dual, lapsvm_primal
from lapmcm.problems.learners._poisson import PoissonData, extract_poisson_data, poisson_primal
from lapmcm.problems.learners._selector import selector_primal
from lapmcm.problems.learners._tfmcm import mcm_primal, tfmcm_primal, tfmcm_regressor_primal
from lapmcm.problems.learners._tsvm import tsvm_primal

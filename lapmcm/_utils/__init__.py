"""Checks on parameters and on memory, diagnostics, the cache, clocks, workers, and type aliases."""

from lapmcm._utils._cache import Cache, HasCache
from lapmcm._utils._checks import DAMAGE, check_choice, check_count, check_number, unused_name
from lapmcm._utils._clock import Clock, FitClock
from lapmcm._utils._compiled import compiled
from lapmcm._utils._diagnostics import Diagnostic, collecting, warn, warn_of
from lapmcm._utils._fingerprint import Fingerprint, Identity, fingerprint
from lapmcm._utils._frozen import UNCHANGING, FixedDict, frozen_copy
from lapmcm._utils._memory import has_room, require_memory
from lapmcm._utils._parallel import parallel_map, worker_batches
from lapmcm._utils._parameters import ParameterMixin, get_parameter_names
from lapmcm._utils._process_state import ProcessStateMixin, preserve_process_state, track_call
from lapmcm._utils._thread_pools import get_blas_libraries, has_thread_local_limit, set_thread_count
from lapmcm._utils._types import Expression, Floats, Indices, Mask, Matrix, Sparse
from lapmcm._utils._version import __version__

"""What is made of a solution: class sizes, probabilities, deviations, diagnostics and the like."""

from lapmcm.postprocessing._active_learning import suggest_labels, uncertainty
from lapmcm.postprocessing._balance import (
    compute_centring_offsets,
    compute_normalized_cut,
    estimate_class_shares,
    find_cut_offsets,
)
from lapmcm.postprocessing._calibration import (
    fit_inverse_temperature,
    matching_inverse_temperature,
    prior_inverse_temperature,
    probabilities,
    toward_shares,
)
from lapmcm.postprocessing._class_prior import find_share_offsets, prior_shares
from lapmcm.postprocessing._components import (
    build_unreached_shifts,
    compute_unreached_shifts,
    level_poisson_components,
    shift_unreached_components,
)
from lapmcm.postprocessing._compression import Compression, expansion_points
from lapmcm.postprocessing._conformal import (
    class_label_quality,
    compute_class_thresholds,
    half_widths,
    least_probability,
    target_quality,
)
from lapmcm.postprocessing._decoder import Decoder, as_batch, class_scores
from lapmcm.postprocessing._diagnostics import (
    check_class_weight_has_effect,
    check_graph_has_effect,
    describe_collapse,
    merge_tied_values,
)
from lapmcm.postprocessing._novelty import novelty
from lapmcm.postprocessing._offset_trace import OffsetTrace
from lapmcm.postprocessing._paths import PathsToLabels
from lapmcm.postprocessing._posterior import posterior_deviations
from lapmcm.postprocessing._pseudo_labels import MAX_POOL_SIZE, run_self_training
from lapmcm.postprocessing._target_transform import TargetTransform, TransformedDecoder

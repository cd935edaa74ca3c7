"""Learn distances from labels, pairs, triplets and quadruplets."""

from importlib import import_module
from types import ModuleType

from .constraints import Constraints
from .covariance import Covariance
from .gblmnn import GBLMNN
from .gmml import GMML, GMML_Supervised
from .hdsl import HDSL, HDSL_Supervised
from .infonce import InfoNCE, InfoNCE_Supervised
from .itml import ITML, ITML_Supervised
from .kissme import KISSME, KISSME_Supervised
from .lfda import LFDA
from .lmknn import LMkNN
from .lmnn import LMNN
from .lsml import LSML, LSML_Supervised
from .mlkr import MLKR
from .mmc import MMC, MMC_Supervised
from .multi_metric_lmnn import MultiMetricLMNN
from .nca import NCA
from .oasis import OASIS, OASIS_Supervised
from .rca import RCA, RCA_Supervised
from .records import RecordSimilarity
from .rfm import RFMClassifier, RFMRegressor
from .schultz_joachims import SchultzJoachims, SchultzJoachims_Supervised
from .scml import SCML, SCML_Supervised
from .sdml import SDML, SDML_Supervised
from .triplet_embedding import TripletEmbedding

__version__ = "1.2.0"

__all__ = [
    "GBLMNN",
    "GMML",
    "HDSL",
    "ITML",
    "KISSME",
    "LFDA",
    "LMNN",
    "LSML",
    "MLKR",
    "MMC",
    "NCA",
    "OASIS",
    "RCA",
    "SCML",
    "SDML",
    "Constraints",
    "Covariance",
    "GMML_Supervised",
    "HDSL_Supervised",
    "ITML_Supervised",
    "InfoNCE",
    "InfoNCE_Supervised",
    "KISSME_Supervised",
    "LMkNN",
    "LSML_Supervised",
    "MMC_Supervised",
    "MultiMetricLMNN",
    "OASIS_Supervised",
    "RCA_Supervised",
    "RFMClassifier",
    "RFMRegressor",
    "RecordSimilarity",
    "SCML_Supervised",
    "SDML_Supervised",
    "SchultzJoachims",
    "SchultzJoachims_Supervised",
    "TripletEmbedding",
    "__version__",
]

_TOOLS = (
    "cluster",
    "export",
    "inspection",
    "metrics",
    "model_selection",
    "neighbors",
    "plot",
    "preprocessing",
)


def __getattr__(name: str) -> ModuleType:
    # The tools need more of scikit-learn than the learners do, so they load on use.
    if name in _TOOLS:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

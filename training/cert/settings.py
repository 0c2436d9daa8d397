"""The settings of ``hltml cert train``. Nothing here imports a training library."""

from typing import Literal

from pydantic import Field

from datacert.spec import Score
from nn_core.settings import Strict
from samples.dqm.settings import InputSettings
from training.settings import TrainingSettings

Patterns = dict[str, str | tuple[str, ...]]

# The flags of the 2015 golden JSON, found by the top folder of CMS's DQM names.
CMS_FLAGS: Patterns = {
    "L1tcalo": "L1T[/_]*Calo*",
    "L1tmu": "L1T[/_]*",
    "Hlt": "HLT[/_]*",
    "Pix": ("Pixel*", "*_PXLayer_*", "*_PXDisk_*"),
    "Strip": ("SiStrip*", "*_TIB_*", "*_TOB_*", "*_TID_*", "*_TEC_*"),
    "Es": "EcalPreshower*",
    "Ecal": "Ecal*",
    "Hcal": "Hcal*",
    "Dt": "DT[/_]*",
    "Rpc": "RPC[/_]*",
    "Csc": "CSC[/_]*",
    "Track": ("Tracking*", "OfflinePV*"),
    "Egamma": "Egamma*",
    "Muon": "Muons[/_]*",
    "Jetmet": "JetMET*",
    "Lumi": ("AlcaBeamMonitor*", "Lumi[/_]*"),
}


class ScreenSettings(Strict):
    """Step 1, which judges whole runs."""

    classifier: Literal["best", "bdt", "svm", "sgd", "pca"] = Field(
        default="best", description="the best is that with the highest Matthews correlation on held-out runs"
    )
    features: int = Field(default=30, ge=1, description="how many features recursive elimination keeps")
    min_runs: int = Field(
        default=5, ge=4, description="the fewest good runs, and bad runs, for a classifier; else PCA"
    )
    grey_share: float = Field(
        default=0.1, gt=0, lt=1, description="the share of held-out good runs that PCA calls GREY"
    )


class AutoencoderSettings(Strict):
    """Step 2, which judges lumisections."""

    explained: float = Field(
        default=0.9, gt=0, lt=1, description="the share of good data's variation that the code holds"
    )
    min_runs: int = Field(
        default=20, ge=2, description="with fewer good runs, it stays linear, and an update moves the old one"
    )
    loop: TrainingSettings = TrainingSettings(
        epochs=8, batch_size=256, learning_rate=1e-3, weight_decay=0, averaging=False, threads=1
    )


class CertSettings(Strict):
    """Everything that shapes a certification model."""

    loss: float = Field(default=0.01, gt=0, le=0.5, description="the share of good data that may be flagged")
    score: Score = Field(default="signals", description="all signals, or the autoencoders' plain MSE alone")
    known_faults: bool = Field(default=True, description="also learn from the bad data of the training runs")
    min_entries: float = Field(
        default=100,
        ge=1,
        description="fewer are low statistics; a tenth of the usual entries, if that is less",
    )
    neighbours: int = Field(
        default=20, ge=1, le=1000, description="lumisections on either side, for the running median"
    )
    sample: int = Field(default=5000, ge=20, description="good lumisections to train and calibrate on")
    folds: int = Field(default=5, ge=2, le=100, description="blocks of runs that are held out in turn")
    seed: int = Field(default=0, ge=0, lt=2**31, description="of the sample and of every model")
    flags: Patterns = Field(
        default=CMS_FLAGS, description="name patterns by flag; the first match wins, and the rest go to Other"
    )
    groups: Patterns = Field(
        default={}, description="name patterns by channel of the fuzzy AND; by default, the datasets"
    )
    step1: ScreenSettings = ScreenSettings()
    autoencoder: AutoencoderSettings = AutoencoderSettings()
    input: InputSettings = InputSettings()

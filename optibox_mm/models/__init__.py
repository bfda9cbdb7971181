"""Registered models. Import `optibox_mm.plugin` first."""

from optibox_mm.models.backbones.frozen_backbone import FrozenBackbone
from optibox_mm.models.backbones.plain_backbone import PlainBackbone
from optibox_mm.models.detectors.box_refiner import BoxRefiner
from optibox_mm.models.detectors.grounde_r import GroundeR
from optibox_mm.models.detectors.hf_grounder import HFGrounder
from optibox_mm.models.detectors.refined_detector import RefinedDetector
from optibox_mm.models.detectors.yolo_grounder import YOLOGrounder
from optibox_mm.models.heads.refine_heads import EdgeRefineHead, OptiBoxHead, RefineHead
from optibox_mm.models.heads.yolo_grounding_head import YOLOGroundingHead
from optibox_mm.models.language.autoencoder import PhraseAutoencoder
from optibox_mm.models.language.encoders import LSTMLanguageModel, TransformerLanguageModel
from optibox_mm.models.necks.one_stage_fusion import OneStageFusionNeck
from optibox_mm.models.necks.sub_query_modulation import SubQueryModulationNeck
from optibox_mm.models.necks.yolo_taps import YOLOV3TapNeck

__all__ = [
    "BoxRefiner",
    "EdgeRefineHead",
    "FrozenBackbone",
    "GroundeR",
    "HFGrounder",
    "LSTMLanguageModel",
    "OneStageFusionNeck",
    "OptiBoxHead",
    "PhraseAutoencoder",
    "PlainBackbone",
    "RefineHead",
    "RefinedDetector",
    "SubQueryModulationNeck",
    "TransformerLanguageModel",
    "YOLOGrounder",
    "YOLOGroundingHead",
    "YOLOV3TapNeck",
]

"""The pipeline that rebuilds the segmenter."""

from zenml import pipeline

from sigmodels.segmenter.training import SegmenterConfig
from sigmodels.training.loop import ComputeConfig
from steps.ingestion import begin
from steps.segmenter import measure_segmenter, train_network


class SegmenterPipelineConfig(SegmenterConfig):
    compute: ComputeConfig = ComputeConfig()
    """The device and threads for training."""


@pipeline
def rebuild_segmenter(config: SegmenterPipelineConfig) -> None:
    begin(config.model_dump(mode="json"))
    training_config = SegmenterConfig(**config.model_dump(exclude={"compute"}))
    detector, separator = (
        train_network(name, training_config, config.compute, id=f"train_{name}", after="begin")
        for name in ("detector", "separator")
    )
    measure_segmenter(detector, separator, training_config)

"""timm networks with checksum-verified ImageNet weights."""

from typing import Any

import timm

from sigmodels.inference.imagenet import fetch_weights_file


def create_imagenet_network(model: str, pretrained: bool) -> Any:
    source = {"file": str(fetch_weights_file(model))} if pretrained else None
    return timm.create_model(model, pretrained, pretrained_cfg_overlay=source).eval()

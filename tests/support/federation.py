"""Federation sites with synthetic writers."""

from functools import cache

from sigmodels.data.manifest import Sample, Samples
from sigmodels.data.splits import SPLITS
from sigmodels.documents.sample import SignatureSample
from sigmodels.evaluation.served_trials import build_dataset
from sigmodels.federated import supernode
from sigmodels.federated.messages import Plan
from sigmodels.federated.participant import Participant
from sigmodels.inference.quality import TracedSignature
from sigmodels.training.loop import TrainingContext
from tests.support.signatures import SMALL_PREPROCESSING, make_scan

PLAN = Plan(
    rounds=3,
    canvas=SMALL_PREPROCESSING,
    matcher={"steps": 3, "batch_writers": 2, "batch_per_writer": 2},
    evaluation={"references": (1, 3), "draws": 2},
)


class SyntheticImages:
    """An image store whose keys are `WRITER NUMBER LABEL`."""

    def preprocess_image(self, image, preprocessing):
        return _preprocess_scan(image, preprocessing)

    def load_traced(self, image):
        return _trace_scan(image)


@cache
def _create_sample(image):
    writer, number, label = image.split()
    return SignatureSample.from_crop(image, make_scan(int(writer), int(number), label))


@cache
def _preprocess_scan(image, preprocessing):
    return _create_sample(image).render_image(preprocessing)


@cache
def _trace_scan(image):
    return TracedSignature.from_sample(_create_sample(image))


def create_participant(name, first, writers=3, forged=3, images=None):
    """Create a site with `writers` training writers from number `first`, and 3 + 3 held out."""
    counts = zip(SPLITS, (writers, 3, 3), (first, first + 10, first + 20), strict=True)
    splits = {
        split: Samples.from_samples(
            Sample(writer=f"w{writer}", label=label, image=f"{writer} {number} {label}")
            for writer in range(start, start + count)
            for label, sample_count in (("genuine", 5), ("forged", forged))
            for number in range(sample_count)
        )
        for split, count, start in counts
    }
    images = images or SyntheticImages()

    def load_dataset(split, preprocessing):
        return build_dataset(splits[split], images, SMALL_PREPROCESSING)

    return Participant(name, splits, load_dataset, images, TrainingContext())


def run_slow_site(invitation, released, log_path):
    """Run a site that delays its replies until the event `released` is set."""
    app = create_participant(invitation.site, 0).app

    def handle_message(message, context):
        released.wait()
        return app(message, context)

    supernode.run_site(invitation, handle_message, lambda: False, log_path)


class RecordingTransport:
    """Records each exchange, and calls the hooks `before` and `after` around it."""

    def __init__(
        self, transport, before=lambda message_type: None, after=lambda message_type, replies: None
    ):
        self.list_online_sites = transport.list_online_sites
        self._transport = transport
        self._before = before
        self._after = after
        self.exchanges = []

    def send_and_receive(self, sites, message_type, content):
        self._before(message_type)
        replies = self._transport.send_and_receive(sites, message_type, content)
        self._after(message_type, replies)
        self.exchanges.append((message_type, content, replies))
        return replies

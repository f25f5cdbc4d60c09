"""The client, which the module's functions, the command, the service and the app all call.

Each method is written once, in its topic's module, as a function whose first parameter is the
client. `lazy_method` binds it to the class, and `to_function` derives `inkproof.<name>` from it.
"""

import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache, wraps
from pathlib import Path
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from inkproof.api import topics
from inkproof.api.inputs import ModelName, PathLike, to_model_name
from pipelines.stacks import lookup as stacks
from sigmodels.inference.bundle import BUNDLE_FILE
from sigmodels.inference.model import VerificationModel
from sigmodels.parallel import single_blas_thread
from sigmodels.registry.lookup import get_creation_time, load_located_model, locate_model
from sigmodels.registry.model_store import ModelStore
from sigmodels.storage.workspace import Workspace
from steps.progress import ProgressListener, use_progress_listener

if TYPE_CHECKING:
    from pipelines.stacks.base import Stack
    from sigmodels.signers.database import Database

MODEL_CACHE_SIZE = 8

Method = TypeVar("Method", bound=Callable[..., Any])
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", covariant=True)


def lazy_method(get_function: Callable[[], Method]) -> Method:
    """Make a method of the function that `get_function` returns, which it calls only on use."""

    class LazyMethod:
        def __get__(self, instance: "Client | None", owner: type | None = None) -> Any:
            function = get_function()

            @wraps(function)
            def call_function(client: "Client", /, *args: Any, **kwargs: Any) -> Any:
                with use_progress_listener(client.progress):
                    return function(client, *args, **kwargs)

            return call_function if instance is None else MethodType(call_function, instance)

    return cast(Method, LazyMethod())


def _load_model(
    location: Path | int | None, name: str | None, model_store: ModelStore, revision: object
) -> VerificationModel:
    """`revision` is only a cache key: it differs from that of an earlier model at `location`."""
    return load_located_model(location, name, model_store)


class Client:
    """Inkproof's operations on one workspace and one stack. Threads may share a client.

    Args:
        workspace: The directory that holds all state. Default: `INKPROOF_HOME`, else the user's
            data directory.
        stack: The name of a registered cluster. Default: this machine.
        progress: A function that long operations call with each `ProgressEvent`.
    """

    def __init__(
        self,
        workspace: PathLike | None = None,
        stack: str | None = None,
        *,
        progress: ProgressListener | None = None,
    ) -> None:
        self.workspace = Workspace.from_path(os.fspath(workspace) if workspace else None)
        self.stack = stack
        self.progress = progress
        self._model_cache = lru_cache(MODEL_CACHE_SIZE)(_load_model)

    def __reduce__(self) -> tuple[Any, ...]:
        return Client, (self.workspace.root, self.stack)

    @property
    def database(self) -> "Database":
        """The signers' database."""
        from sigmodels.signers.database import Database  # SQLAlchemy is slow to import.

        return Database.from_workspace(self.workspace)

    @cached_property
    def model_store(self) -> ModelStore:
        """The stack's model registry and image storage."""
        return stacks.open_model_store(self.stack, self.workspace)

    @cached_property
    def serving_store(self) -> ModelStore:
        """The registry from which models are loaded."""
        return stacks.open_serving_store(self.stack, self.workspace)

    def open_stack(self, **options: bool) -> AbstractContextManager["Stack"]:
        """Open the stack to run pipelines. Call it only inside `run_in_child_process`."""
        return stacks.open_stack(self.stack, self.workspace, **options)

    def load_model(self, model: ModelName | VerificationModel = None) -> VerificationModel:
        """Load a model, or return it from the cache.

        An alias is looked up on every call, so a long-running program follows promotions. To stay
        with one model, keep the result and pass it as `model`.

        Args:
            model: An alias, a version, a bundle's directory or `"starter"`. Default: the champion,
                or the starter if there is none.
        """
        if isinstance(model, VerificationModel):
            return model
        name = to_model_name(model)
        location = locate_model(name, self.serving_store)
        revision: object
        if isinstance(location, int):
            revision = get_creation_time(location, self.serving_store)
        else:
            revision = location and (location / BUNDLE_FILE).read_bytes()
        return self._model_cache(location, name, self.serving_store, revision)

    # Verification
    find = lazy_method(lambda: topics.detection.find)
    verify = lazy_method(lambda: single_blas_thread(topics.verification.verify))
    verify_batch = lazy_method(lambda: single_blas_thread(topics.batch.verify_batch))

    # Signers
    enrol = lazy_method(lambda: single_blas_thread(topics.signers.enrol))
    add_references = lazy_method(lambda: single_blas_thread(topics.signers.add_references))
    enrol_roster = lazy_method(lambda: topics.signers.enrol_roster)
    retire_reference = lazy_method(lambda: topics.signers.retire_reference)
    list_signers = lazy_method(lambda: topics.signers.list_signers)
    list_references = lazy_method(lambda: topics.signers.list_references)
    list_signer_changes = lazy_method(lambda: topics.signers.list_signer_changes)
    resolve_signer_id = lazy_method(lambda: topics.signers.resolve_signer_id)
    read_reference_crops = lazy_method(lambda: topics.signers.read_reference_crops)
    require_writable_database = lazy_method(lambda: topics.signers.require_writable_database)

    # Reviews and decisions
    list_reviews = lazy_method(lambda: topics.reviews.list_reviews)
    resolve = lazy_method(lambda: topics.reviews.resolve)
    review_settings = lazy_method(lambda: topics.reviews.review_settings)
    list_decisions = lazy_method(lambda: topics.reviews.list_decisions)
    export_decisions = lazy_method(lambda: topics.reviews.export_decisions)
    show_decision = lazy_method(lambda: topics.reviews.show_decision)

    # Monitoring
    monitor = lazy_method(lambda: topics.monitoring.monitor)
    count_decisions_by_day = lazy_method(lambda: topics.monitoring.count_decisions_by_day)

    # Training
    check = lazy_method(lambda: topics.training.check)
    train = lazy_method(lambda: topics.training.train)
    estimate_training = lazy_method(lambda: topics.training.estimate_training)
    run_demo = lazy_method(lambda: topics.training.run_demo)
    train_segmenter = lazy_method(lambda: topics.training.train_segmenter)
    generate = lazy_method(lambda: topics.generation.generate)

    # Evaluation and calibration
    evaluate = lazy_method(lambda: topics.evaluation.evaluate)
    calibrate = lazy_method(lambda: topics.calibration.calibrate)

    # Registry
    list_models = lazy_method(lambda: topics.registry.list_models)
    get_model_card = lazy_method(lambda: topics.registry.get_model_card)
    promote = lazy_method(lambda: topics.registry.promote)
    rollback = lazy_method(lambda: topics.registry.rollback)
    export_model = lazy_method(lambda: topics.registry.export_model)

    # Erasure and pruning
    remove_signer = lazy_method(lambda: topics.erasure.remove_signer)
    prune = lazy_method(lambda: topics.pruning.prune)

    # Stacks and schedules
    create_stack_secrets = lazy_method(lambda: topics.stacks.create_stack_secrets)
    register_stack = lazy_method(lambda: topics.stacks.register_stack)
    check_stack = lazy_method(lambda: topics.stacks.check_stack)
    back_up_stack = lazy_method(lambda: topics.stacks.back_up_stack)
    restore_stack = lazy_method(lambda: topics.stacks.restore_stack)
    list_stacks = lazy_method(lambda: topics.stacks.list_stacks)
    create_schedule = lazy_method(lambda: topics.schedules.create_schedule)
    list_schedules = lazy_method(lambda: topics.schedules.list_schedules)
    delete_schedule = lazy_method(lambda: topics.schedules.delete_schedule)
    run_schedule = lazy_method(lambda: topics.schedules.run_schedule)

    # Federation and reproduction
    invite_site = lazy_method(lambda: topics.federation.invite_site)
    revoke_site = lazy_method(lambda: topics.federation.revoke_site)
    coordinate_federation = lazy_method(lambda: topics.federation.coordinate_federation)
    join_federation = lazy_method(lambda: topics.federation.join_federation)
    simulate_federation = lazy_method(lambda: topics.federation.simulate_federation)
    reproduce_diffusion = lazy_method(lambda: topics.reproduction.reproduce_diffusion)
    reproduce_siamese = lazy_method(lambda: topics.reproduction.reproduce_siamese)
    reproduce_federated = lazy_method(lambda: topics.reproduction.reproduce_federated)


class ModuleFunction(Protocol[Parameters, Result]):
    """A method's signature with the keywords `workspace` and `stack`.

    Python's types cannot add a keyword to a signature, so the other arguments of a call that has
    one of the two are not checked.
    """

    @overload
    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...
    @overload
    def __call__(self, *args: Any, workspace: PathLike | None, **kwargs: Any) -> Result: ...
    @overload
    def __call__(self, *args: Any, stack: str | None, **kwargs: Any) -> Result: ...


_shared_model_cache = lru_cache(MODEL_CACHE_SIZE)(_load_model)


def to_function(
    method: Callable[Concatenate[Client, Parameters], Result],
) -> ModuleFunction[Parameters, Result]:
    """Return a function that calls `method` on a new client. These clients share a model cache."""

    @wraps(method)
    def call_method(
        *args: Any, stack: str | None = None, workspace: PathLike | None = None, **kwargs: Any
    ) -> Result:
        client = Client(workspace, stack)
        client._model_cache = _shared_model_cache
        return method(client, *args, **kwargs)

    signature = inspect.signature(method)
    _, *parameters = signature.parameters.values()
    _, *keywords, _ = inspect.signature(call_method, follow_wrapped=False).parameters.values()
    call_method.__dict__["__signature__"] = signature.replace(parameters=parameters + keywords)
    call_method.__module__ = "inkproof"  # Where pickle looks for it.
    call_method.__qualname__ = method.__name__
    return cast(ModuleFunction[Parameters, Result], call_method)

"""Making sure that the API server can call us: a certificate, its bundle, and the registrations."""

import asyncio
import base64
import contextlib
import copy
import ssl
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from reconciler.declared import HookType, OperatorSpec
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.webhooks import certificates
from reconciler.dispatcher.webhooks.authority import BUNDLE, CERTIFICATE, KEY, Files, expiry_of
from reconciler.dispatcher.webhooks.client_configs import (
    client_configs_in,
    described,
    is_ours,
    service_of,
    without_claims_of,
)
from reconciler.dispatcher.webhooks.objects import Objects
from reconciler.errors import ApiError, Conflict, SetupError
from reconciler.objects.resource import is_built_in
from reconciler.objects.values import Object
from reconciler.registration.configurations import HookedKind, Registration
from reconciler.registration.names import CONFIGURATIONS, CRDS, SERVICES, service_name

ROUND_SECONDS = 5
RETRY_SECONDS = 1
SETTLE_SECONDS = 1  # For every API server to have heard of a change.

_INSTALL = "Apply what `reconciler manifests` prints, or pass --webhook-url."

_Found = dict[str, Object | ApiError | None]  # By path. None does not exist.


@dataclass(eq=False)
class Registrar:
    """Compares the certificate and the registrations with what is declared, and mends them."""

    registration: Registration
    _cluster: Cluster
    _cert_dir: Path | None
    _private_folder: Path
    _serve_with: Callable[[ssl.SSLContext], None]

    def __post_init__(self) -> None:
        self.problem: str | None = "They are not registered yet."
        self.expires_at = 0.0  # Of the certificate that is served, as a Unix time.
        operator, namespace = self.registration.operator.name, self.registration.namespace
        url = self.registration.url
        host = urlsplit(url).hostname or "" if url else f"{service_name(operator)}.{namespace}.svc"
        self._objects = Objects(self._cluster.client, operator)
        self._secret = certificates.OwnSecret(self._objects, operator, namespace, host)
        self._files: Files = {}
        self._published = b"", 0.0  # The bundle that all had when last read, and since when.
        self._applied: dict[HookType, tuple[Object | None, str]] = {}  # With its version.
        self._problems: list[str] = []
        self._were_usable: set[str] = set()
        self._others: set[str] = (
            set()
        )  # The addresses of other installations that the log has named.
        self._warnings = ThrottledWarnings()
        self._one_at_a_time = asyncio.Lock()

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(RETRY_SECONDS if self.problem else ROUND_SECONDS)
            await self.make_round()

    async def declare(self, operator: OperatorSpec, watched: Sequence[str]) -> None:
        async with self._one_at_a_time:
            self.registration = replace(self.registration, operator=operator, watched=watched)
        await self.make_round(is_new=True)

    async def make_round(self, *, is_new: bool = False) -> None:
        """Raises SetupError only if to go on would destroy data, or harm another installation."""
        async with self._one_at_a_time:
            self._problems = []
            # Read before the Secret, and written only if unchanged. So a replica with an older
            # bundle cannot overwrite a newer one.
            found = await self._read_registrations()
            with self._noting("The webhooks have no new certificate"):
                await self._renew(found)
            for name in self.registration.operator.converted if is_new else ():
                await self._check_url_may_convert(name, found[CRDS.path("", name)])
            for type_, resource in CONFIGURATIONS.items():
                with self._noting(f"The {resource.kind} {self.registration.name} is not current"):
                    await self._register_hooks(type_, found)
            blocked = {}
            for name in self.registration.operator.converted:
                if reason := await self._register_conversion(name, found):
                    blocked[name] = reason
                    self._problems.append(reason)
            self._cluster.block_kinds(blocked)
            self.problem = next(iter(self._problems), None)

    async def unregister(self) -> None:
        """The conversion stays: without it, the server would hand out objects that lack fields."""
        for type_ in CONFIGURATIONS:
            with self._noting("The hooks could not be removed"):
                if self._applied.get(type_, (None,))[0]:
                    await self._objects.delete(self._path_of(type_))

    @contextlib.contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except Conflict:
            self._problems.append(f"{what}: someone else wrote at the same time.")
        except (ApiError, SetupError, ValueError) as error:
            self._problems.append(f"{what}: {error}")
            self._warnings.warn(what, self._problems[-1])

    def _path_of(self, type_: HookType) -> str:
        return CONFIGURATIONS[type_].path("", self.registration.name)

    @property
    def _injects(self) -> bool:
        return bool(self.registration.url) or self._cert_dir is None

    async def _read_registrations(self) -> _Found:
        operator, found = self.registration.operator, _Found()
        paths = [self._path_of(hook.type) for hook in operator.hooks if self._injects]
        for path in dict.fromkeys(paths + [CRDS.path("", name) for name in operator.converted]):
            try:
                found[path] = await self._objects.get(path)
            except ApiError as error:
                found[path] = error
        return found

    async def _renew(self, found: _Found) -> None:
        bundle, now = self._files.get(BUNDLE, b""), clock.now()
        all_have_it = not any(isinstance(one, ApiError) for one in found.values()) and all(
            config.get("caBundle") == self.registration.ca_bundle
            for one in found.values()
            if isinstance(one, dict)
            for config in client_configs_in(one)
            if is_ours(config, self.registration)
        )
        if not (all_have_it and self._published[0] == bundle):
            self._published = bundle if all_have_it else b"", now
        trusted = self._published[0] if now - self._published[1] >= SETTLE_SECONDS else b""
        if self._cert_dir:
            files = await asyncio.to_thread(certificates.files_in, self._cert_dir)
        else:
            files = await self._secret.files(trusted)
        if any(files[name] != self._files.get(name) for name in (CERTIFICATE, KEY)):
            context = certificates.tls_context(files, self._private_folder)
            expiry = expiry_of(files[CERTIFICATE])
            self._serve_with(context)
            self.expires_at = expiry.timestamp()
            log.info("The webhooks' certificate is valid until %s.", expiry.date())
        self._files = files
        encoded = base64.b64encode(files.get(BUNDLE, b"")).decode()
        self.registration = replace(self.registration, ca_bundle=encoded)

    async def _register_hooks(self, type_: HookType, found: _Found) -> None:
        path = self._path_of(type_)
        stored = found.get(path)
        if isinstance(stored, ApiError):
            raise stored
        if not self._files:
            # One that a killed process left may refuse the very Secret that it takes to serve it.
            blocks_the_secret = any("failed calling webhook" in one for one in self._problems)
            if stored and self.registration.url and blocks_the_secret:
                await self._objects.delete(path)
        elif self.registration.url:
            await self._apply_hooks(type_, stored)
        elif path in found and stored is None:
            raise SetupError(f"it does not exist, so no hook is called. {_INSTALL}")
        elif stored and not stored.get("webhooks"):
            raise SetupError(f"it is empty, so no hook is called. {_INSTALL}")
        elif stored and (webhooks := self._with_bundle(stored).get("webhooks")):
            await self._objects.patch(path, stored, {"webhooks": webhooks})

    async def _apply_hooks(self, type_: HookType, stored: Object | None) -> None:
        kinds = {}
        for hook in self.registration.operator.hooks:
            if hook.type == type_:
                with self._noting(f"The hook {hook.name} is not registered"):
                    kinds[hook.kind] = await self._reviewed(hook.kind)
        made = self.registration.configuration(type_, kinds.get)
        wanted = made if "webhooks" in made else None
        version = stored["metadata"]["resourceVersion"] if stored else ""
        if self._applied.get(type_) == (wanted, version):
            return
        if wanted is None:  # A reload has dropped them, or a killed process has left them.
            await self._objects.delete(self._path_of(type_))
        else:
            unchanged = {"resourceVersion": version} if version else {}
            guarded = wanted | {"metadata": wanted["metadata"] | unchanged}
            applied = await self._objects.apply(self._path_of(type_), guarded)
            version = applied["metadata"]["resourceVersion"]
        self._applied[type_] = wanted, version

    async def _reviewed(self, spelling: str) -> HookedKind:
        resource = await self._cluster.kinds.resolve_afresh(spelling)
        is_exact = is_built_in(resource.group) or f".{resource.version}." in spelling
        return HookedKind(resource.group, resource.version if is_exact else "*", resource.plural)

    async def _register_conversion(self, name: str, found: _Found) -> str | None:
        """Returns why its objects must not be read or written yet."""
        path = CRDS.path("", name)
        crd = found[path]
        if not isinstance(crd, dict):
            why = f"cannot be read: {crd}" if crd else "is not installed."
            return None if name in self._were_usable else f"The CRD {name} {why}"
        spec = crd["spec"]
        was_safe = len(spec["versions"]) == 1 or bool(client_configs_in(crd))
        with self._noting(f"The conversion of {name} is not current"):
            if self._files and (conversion := await self._conversion_for(crd)):
                crd = await self._objects.patch(path, crd, {"spec": {"conversion": conversion}})
                await asyncio.sleep(0 if was_safe else SETTLE_SECONDS)
            is_own = any(is_ours(config, self.registration) for config in client_configs_in(crd))
            if is_own and (rest := without_claims_of(self.registration.operator.name, crd)):
                await self._objects.patch(path, crd, {"metadata": {"managedFields": rest}})
        if was_safe or (client_configs_in(crd) and name not in self._were_usable):
            self._were_usable.add(name)
            return None
        if name in self._were_usable:  # What is cached may have lost them already.
            raise SetupError(
                f"The conversion of the CRD {name} was removed, so the server has handed out "
                "objects without some of their fields. Check those that were written since, and "
                "start again with the conversion in place."
            )
        return f"The CRD {name} has no conversion, so its objects would lose fields. {_INSTALL}"

    async def _conversion_for(self, crd: Object) -> Object | None:
        """None if it is right, or another installation's."""
        if not self.registration.url:
            changed = self._with_bundle(crd) if self._injects else {}
            return changed["spec"]["conversion"] if changed else None
        wanted = self.registration.conversion()
        if len(crd["spec"]["versions"]) == 1 or crd["spec"].get("conversion") == wanted:
            return None
        if other := await self._foreign_config(crd):
            self._leave_alone(crd, other)
            return None
        config = wanted["webhook"]["clientConfig"]
        wanted["webhook"]["clientConfig"] = {"service": None, "caBundle": None} | config
        return wanted

    async def _check_url_may_convert(self, name: str, crd: Object | ApiError | None) -> None:
        if (
            self.registration.url
            and isinstance(crd, dict)
            and (config := await self._foreign_config(crd))
        ):
            raise SetupError(
                f"The CRD {name} is converted by {described(config)}, and --webhook-url would take "
                "that over for the whole cluster. Drop --webhook-url, or use a cluster of your "
                "own, as with --local."
            )

    async def _foreign_config(self, crd: Object) -> Object | None:
        """Another installation's. A generated CRD names a Service even if none was installed."""
        for config in client_configs_in(crd):
            if is_ours(config, self.registration):
                continue
            if "caBundle" in config or not (service := service_of(config)):
                return config
            with contextlib.suppress(ApiError):  # Without a bundle, it is not in use yet.
                return config if await self._objects.get(SERVICES.path(*service)) else None
        return None

    def _with_bundle(self, stored: Object) -> Object:
        """Empty if each of our `clientConfig`s has the bundle."""
        changed = copy.deepcopy(stored)
        for config in client_configs_in(changed):
            if is_ours(config, self.registration):
                config["caBundle"] = self.registration.ca_bundle
            else:
                self._leave_alone(stored, config)
        return {} if changed == stored else changed

    def _leave_alone(self, registered: Object, config: Object) -> None:
        said = (
            f"The {registered['kind']} {registered['metadata']['name']} calls {described(config)}"
        )
        if said not in self._others:
            self._others.add(said)
            log.warning("%s, which is not this installation's. It is left as it is.", said)

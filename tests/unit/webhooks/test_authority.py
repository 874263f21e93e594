"""The operator's certificates through their years, and the names that installations store."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from reconciler import Operator
from reconciler.api.operator import registry_of
from reconciler.dispatcher.webhooks.authority import renewed
from reconciler.registration import names

START = datetime(2030, 1, 1, tzinfo=UTC)
HOST = "shop-webhooks.shop.svc"


def verifies(bundle, certificate, now, host=HOST):
    [leaf] = x509.load_pem_x509_certificates(certificate)
    sans = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    issuers = [one for one in x509.load_pem_x509_certificates(bundle) if one.subject == leaf.issuer]
    for issuer in issuers:
        leaf.verify_directly_issued_by(issuer)
    are_current = all(one.not_valid_after_utc > now for one in (leaf, *issuers))
    return bool(issuers) and are_current and host in [str(one.value) for one in sans]


def test_for_twenty_years_the_old_bundle_fits_the_new_certificate_and_the_reverse():
    files, authorities = renewed({}, HOST, b"", START), set()
    for days in range(0, 7300, 20):
        now = START + timedelta(days=days)
        earlier, files = files, renewed(files, HOST, files["ca.crt"], now)
        assert verifies(earlier["ca.crt"], files["tls.crt"], now)
        assert verifies(files["ca.crt"], earlier["tls.crt"], now)
        assert files["ca.crt"].count(b"BEGIN") <= 2
        authorities.add(files["ca.key"])
    assert len(authorities) == 3


def test_a_new_authority_signs_only_once_it_is_trusted_and_the_old_one_goes_an_hour_later():
    first = renewed({}, HOST, b"", START)
    second = renewed({**first, "ca.key": b""}, HOST, first["ca.crt"], START)
    assert second["tls.crt"] == first["tls.crt"] and second["ca.key"] != first["ca.key"]
    assert renewed(second, HOST, first["ca.crt"], START + timedelta(days=1)) == second
    third = renewed(second, HOST, second["ca.crt"], START)
    assert third["tls.crt"] != first["tls.crt"] and third["ca.crt"] == second["ca.crt"]
    last = renewed(third, HOST, third["ca.crt"], START + timedelta(minutes=61))
    assert not verifies(last["ca.crt"], first["tls.crt"], START)


@pytest.mark.parametrize("name", ["ca.crt", "ca.key", "tls.crt", "tls.key"])
def test_a_garbled_file_is_replaced(name):
    files = renewed(renewed({}, HOST, b"", START) | {name: b"garbled"}, HOST, b"", START)
    assert verifies(files["ca.crt"], files["tls.crt"], START) and files[name] != b"garbled"


def test_replicas_with_different_names_settle_on_one_certificate():
    files = renewed(renewed({}, HOST, b"", START), "127.0.0.1", b"", START)
    assert verifies(files["ca.crt"], files["tls.crt"], START, "127.0.0.1")
    assert renewed(files, HOST, b"", START) == files


def test_what_webhooks_store_never_changes():
    assert sorted(renewed({}, HOST, b"", START)) == ["ca.crt", "ca.key", "tls.crt", "tls.key"]
    assert names.secret_name("shop") == "shop-webhook-tls"
    assert names.service_name("shop") == "shop-webhooks"
    assert names.service_name("shop.example.com") == "webhooks-951623a26f8b3388"
    assert names.configuration_name("shop", "home") == "shop.home"
    assert names.configuration_name("shop", "home", by_url=True) == "by-url.shop.home"
    assert names.webhook_name("shop", "Same_host") == "same-host.shop.hook"


def test_a_hooks_path_never_changes():
    app = Operator("shop")
    app.validate("pods", name="Same_host")(lambda review, ctx: None)
    assert registry_of(app).spec().webhook_paths == ["/validate/same-host"]

"""The operator's own certificate authority: what its Secret should hold next.

A new authority takes three steps, so that no review fails. It joins the bundle beside the old one.
Once the API server trusts it, it signs the certificate. An hour later, the old one leaves.
"""

import contextlib
import ipaddress
from collections.abc import Mapping
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# The keys of the Secret. Replicas of different releases share it, so they can never change.
BUNDLE, AUTHORITY_KEY, CERTIFICATE, KEY = "ca.crt", "ca.key", "tls.crt", "tls.key"

AUTHORITY_LASTS = timedelta(days=3650)
CERTIFICATE_LASTS = timedelta(days=365)
RENEWED_BEFORE = timedelta(days=90)
BACKDATED = timedelta(hours=1)  # The API server's clock may be behind ours.
OLD_AUTHORITY_STAYS = timedelta(hours=1)

_UNUSABLE = (ValueError, TypeError, KeyError, UnsupportedAlgorithm)

Files = dict[str, bytes]
_Key = ec.EllipticCurvePrivateKey


def renewed(files: Mapping[str, bytes], host: str, trusted: bytes, now: datetime) -> Files:
    """The same files if nothing is due. `trusted` is the bundle that the API server surely has."""
    bundle = [one for one in _certificates(files.get(BUNDLE)) if one.not_valid_after_utc > now]
    result, needed_until = dict(files), now + CERTIFICATE_LASTS + RENEWED_BEFORE
    key = _key_of(bundle[0], files.get(AUTHORITY_KEY)) if bundle else None
    if key is None or bundle[0].not_valid_after_utc < needed_until:
        key = ec.generate_private_key(ec.SECP256R1())
        bundle.insert(0, _authority(key, now))
        result[AUTHORITY_KEY] = _key_text(key)
    result[BUNDLE] = _text(bundle)

    serving = next(iter(_certificates(files.get(CERTIFICATE))), None)
    names = _names_in(serving) if serving else []
    if serving and _name_for(host) in names and _key_of(serving, files.get(KEY)):
        left = serving.not_valid_after_utc - now
        if _has_signed(bundle[0], serving):
            if now - serving.not_valid_before_utc > BACKDATED + OLD_AUTHORITY_STAYS:
                result[BUNDLE] = _text(bundle[:1])
            if left > RENEWED_BEFORE:
                return result
        elif trusted != result[BUNDLE] and _is_valid(serving, bundle, now):
            return result  # The server does not trust the new authority yet.
    # Another replica may be reached under another name, and must not undo this.
    return result | _issue(bundle[0], key, [*dict.fromkeys([*names, _name_for(host)])], now)


def expiry_of(certificate: bytes) -> datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def _authority(key: _Key, now: datetime) -> x509.Certificate:
    name = _subject(f"webhook authority {x509.random_serial_number():x}")
    usage = dict.fromkeys(("digital_signature", "key_cert_sign", "crl_sign"), True)
    usage |= dict.fromkeys(("content_commitment", "key_encipherment", "data_encipherment"), False)
    usage |= dict.fromkeys(("key_agreement", "encipher_only", "decipher_only"), False)
    return (
        _draft(name, name, key, now, AUTHORITY_LASTS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(**usage), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )


def _issue(
    authority: x509.Certificate, signer: _Key, names: list[x509.GeneralName], now: datetime
) -> Files:
    key = ec.generate_private_key(ec.SECP256R1())
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    certificate = (
        _draft(_subject("webhooks"), authority.subject, key, now, CERTIFICATE_LASTS)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(signed_by, critical=False)
        .sign(signer, hashes.SHA256())
    )
    return {CERTIFICATE: _text([certificate]), KEY: _key_text(key)}


def _draft(
    subject: x509.Name, issuer: x509.Name, key: _Key, now: datetime, lasts: timedelta
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - BACKDATED,
        not_valid_after=now + lasts,
    )


def _subject(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _name_for(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _names_in(certificate: x509.Certificate) -> list[x509.GeneralName]:
    try:
        return list(
            certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        )
    except (x509.ExtensionNotFound, ValueError):
        return []


def _is_valid(certificate: x509.Certificate, bundle: list[x509.Certificate], now: datetime) -> bool:
    is_signed = any(_has_signed(one, certificate) for one in bundle)
    return is_signed and certificate.not_valid_after_utc > now


def _has_signed(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (InvalidSignature, *_UNUSABLE):
        return False
    return True


def _certificates(text: bytes | None) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(text or b"")
    except ValueError:
        return []


def _key_of(certificate: x509.Certificate, text: bytes | None) -> _Key | None:
    with contextlib.suppress(*_UNUSABLE):
        key = serialization.load_pem_private_key(text or b"", None)
        if isinstance(key, _Key) and key.public_key() == certificate.public_key():
            return key
    return None


def _text(certificates: list[x509.Certificate]) -> bytes:
    return b"".join(one.public_bytes(serialization.Encoding.PEM) for one in certificates)


def _key_text(key: _Key) -> bytes:
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())

"""A root, an intermediate and a loopback server's certificate, as older tools make them.

They have no key identifiers and no key usage, which strict X.509 asks for.
"""

import ssl
import subprocess

from reconciler.local.binaries import find_binaries

_SETTINGS = """\
[req]
distinguished_name = subject
[subject]
[authority]
basicConstraints = CA:TRUE
subjectKeyIdentifier = none
authorityKeyIdentifier = none
[server]
subjectAltName = IP:127.0.0.1
"""


def issue_chain(folder):
    """Write root.crt, middle.crt, server.crt and stranger.crt. Return the server's TLS settings."""
    (folder / "settings").write_text(_SETTINGS)
    commands = []
    for name, issuer in {"root": "", "middle": "root", "server": "middle", "stranger": ""}.items():
        signer = f"-CA {issuer}.crt -CAkey {issuer}.key" if issuer else f"-signkey {name}.key"
        section = "server" if name == "server" else "authority"
        commands += [
            f"ecparam -name prime256v1 -genkey -noout -out {name}.key",
            f"req -new -config settings -key {name}.key -subj /CN={name} -out {name}.csr",
            f"x509 -req -in {name}.csr {signer} -set_serial 1 -days 1 -out {name}.crt "
            f"-extfile settings -extensions {section}",
        ]
    openssl = find_binaries().openssl
    for command in commands:
        subprocess.run([openssl, *command.split()], cwd=folder, check=True, capture_output=True)
    chain = folder / "chain.crt"
    chain.write_text((folder / "server.crt").read_text() + (folder / "middle.crt").read_text())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(chain, folder / "server.key")
    return tls

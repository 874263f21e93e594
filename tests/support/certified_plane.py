"""A local control plane that also takes client certificates."""

import secrets
import subprocess

from reconciler.local.control_plane import LocalControlPlane
from reconciler.local.credentials import write_kubeconfig

# Our own configuration, because the system's differs between OpenSSL and LibreSSL, or is absent.
_CLIENT_CERTIFICATE = """\
[req]
prompt = no
distinguished_name = subject
x509_extensions = extensions
[subject]
O = system:masters
CN = certificate-admin
[extensions]
basicConstraints = critical, CA:TRUE
keyUsage = digitalSignature, keyCertSign
extendedKeyUsage = clientAuth
"""


class CertifiedPlane(LocalControlPlane):
    """`client_cert_file` is an administrator's, and is its own authority."""

    def _prepare_directory(self, cleanup):
        super()._prepare_directory(cleanup)
        self.client_cert_file = self.directory / "client.crt"
        self.client_key_file = self.directory / "client.key"
        (self.directory / "client.cnf").write_text(_CLIENT_CERTIFICATE)
        for arguments in (
            "ecparam -name prime256v1 -genkey -noout -out client.key",
            "req -x509 -new -sha256 -days 365 -config client.cnf -key client.key -out client.crt",
        ):
            command = [self._binaries.openssl, *arguments.split()]
            subprocess.run(command, cwd=self.directory, check=True)

    def _launch(self, program, arguments):
        if program == self._binaries.api_server:
            arguments = [*arguments, "--client-ca-file=client.crt"]
        super()._launch(program, arguments)

    def kubeconfig_for(self, user, namespace="default"):
        """A new kubeconfig with this `user` entry, whose own namespace is `namespace`."""
        path = self.directory / f"{secrets.token_hex(4)}.kubeconfig"
        server = {"server": self.server, "ca_file": self.ca_file}
        return write_kubeconfig(path, **server, user=user, namespace=namespace)

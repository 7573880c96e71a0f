//! The listener's TLS. Callers need no certificate; subagents do, once `subagent_ca_file` is set.

use crate::StartError;
use interlock_common::{
    config::{Config, Template},
    tls::read_pem,
};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use std::{fmt::Display, sync::Arc};
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Tls {
    pub acceptor: TlsAcceptor,
    pub checks_subagents: bool,
}

impl Tls {
    pub fn of(config: &Config) -> Result<Option<Self>, StartError> {
        let Some(tls) = &config.server.tls else { return Ok(None) };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = match &tls.subagent_ca_file {
            Some(file) => {
                let (setting, mut roots) = ("subagent_ca_file", RootCertStore::empty());
                roots.add_parsable_certificates(certificates(config, setting, file)?);
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                verifier.allow_unauthenticated().build().map_err(|error| fault(setting, error))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let chain = certificates(config, "cert_file", &tls.cert_file)?;
        let key = PrivateKeyDer::from_pem_slice(read(config, "key_file", &tls.key_file)?.as_bytes());
        let key = key.map_err(|_| fault("key_file", "it holds no private key that is free of a passphrase"))?;
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let server =
            builder.and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key));
        let mut server =
            server.map_err(|error| fault("key_file", format!("it does not go with cert_file ({error})")))?;
        server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Some(Self { acceptor: Arc::new(server).into(), checks_subagents: tls.subagent_ca_file.is_some() }))
    }
}

fn certificates(
    config: &Config,
    setting: &'static str,
    file: &Template,
) -> Result<Vec<CertificateDer<'static>>, StartError> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(config, setting, file)?.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| fault(setting, "it holds no certificate"))
}

fn read(config: &Config, setting: &'static str, file: &Template) -> Result<String, StartError> {
    // Its value is not quoted, since someone may have put the key itself there.
    read_pem(&config.folder.join(file.resolve(&format!("server.tls.{setting}"))?))
        .map_err(|error| fault(setting, error))
}

fn fault(setting: &'static str, cause: impl Display) -> StartError {
    StartError::Tls { setting, cause: cause.to_string() }
}

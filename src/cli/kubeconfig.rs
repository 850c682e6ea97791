//! Finding a cluster as kubectl does, or as a pod does.

use anyhow::{Context, anyhow};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// `source` is a path, `inClusterConfig`, or empty for the usual places.
pub async fn load(source: &str, context: Option<&str>) -> anyhow::Result<Config> {
    let file = match source {
        "inClusterConfig" => return Ok(Config::incluster()?),
        "" => match Kubeconfig::read() {
            Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)) => {
                let config = Config::incluster().ok().filter(|_| context.is_none());
                return config.context("no cluster found; name a kubeconfig here or in $KUBECONFIG");
            }
            file => file,
        },
        path => Kubeconfig::read_from(path),
    };
    let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(file.map_err(explain)?, &options).await.map_err(explain)
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser quotes the lines around a mistake, and those hold tokens and keys.
        KubeconfigError::Parse(error) => {
            let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            anyhow!("the kubeconfig does not parse{}; correct it, or name another", place.unwrap_or_default())
        }
        KubeconfigError::ReadConfig(cause, path) => anyhow!("cannot read {}: {cause}", path.display()),
        KubeconfigError::LoadContext(name) => {
            anyhow!("the kubeconfig has no context {name:?}; see `kubectl config get-contexts`")
        }
        KubeconfigError::CurrentContextNotSet => {
            anyhow!("the kubeconfig has no current context; choose one with `kubectl config use-context`")
        }
        other => anyhow!("{other}"),
    }
}

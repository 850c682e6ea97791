//! Gardener's `machine.sapcloud.io/v1alpha1` kinds, landfall's policy, and the keys that landfall reads and writes.

/// Makes `$kind`, a struct with a `metadata` field, usable with `kube::Api`.
macro_rules! resource {
    ($kind:ident, $plural:literal) => {
        $crate::api::resource!($kind, $plural, "machine.sapcloud.io");
    };
    ($kind:ident, $plural:literal, $group:literal) => {
        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &'static str = concat!($group, "/v1alpha1");
            const GROUP: &'static str = $group;
            const KIND: &'static str = stringify!($kind);
            const VERSION: &'static str = "v1alpha1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}
pub(crate) use resource;

mod class;
mod condition;
pub mod crd;
mod deployment;
pub mod keys;
mod machine;
mod policy;
mod set;
mod template;
mod time;
mod values;

pub use class::*;
pub use condition::*;
pub use deployment::*;
pub use machine::*;
pub use policy::*;
pub use set::*;
pub use template::*;
pub use time::{duration, whole_seconds};
pub use values::*;

pub const API_VERSION: &str = "machine.sapcloud.io/v1alpha1";

/// Labels or annotations.
pub type Labels = std::collections::BTreeMap<String, String>;

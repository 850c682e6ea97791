//! What stands in for a VM.

use crate::model::Meta;
use crate::provider::machine::Machine;
use crate::provider::node::Node;

const PROVIDER_ID: &str = "simulated://";

impl Machine {
    /// The provider ID is the VM: there is nothing else to it.
    pub(super) fn has_vm(&self) -> bool {
        self.provider_id.as_ref().is_some_and(|id| id.starts_with(PROVIDER_ID))
    }

    pub(super) fn vm_id(&self) -> String {
        let Meta { namespace, name, .. } = &self.meta;
        self.provider_id.clone().unwrap_or_else(|| format!("{PROVIDER_ID}{namespace}/{name}"))
    }

    pub(super) fn registered(&self, node: &Node) -> bool {
        self.has_vm() && node.provider_id == self.provider_id
    }
}

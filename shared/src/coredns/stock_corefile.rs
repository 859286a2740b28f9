//! Recognises the Corefiles that kubeadm writes.

use crate::{corefile::lexer, kubeadm::Kubeadm, version::Version};

/// Whether `corefile` is, word for word, what some kubeadm writes for some cluster domain.
pub fn is_stock_corefile(corefile: &str) -> bool {
    [17, 19, 32].into_iter().any(|minor| is_stock_corefile_of(corefile, Version::new(1, minor, 0)))
}

/// The same, for the kubeadm of one Kubernetes version.
pub(crate) fn is_stock_corefile_of(corefile: &str, kubernetes: Version) -> bool {
    let Some(domain) = lexer::tokens(corefile).take(16).skip_while(|token| token.text != "kubernetes").nth(1) else {
        return false;
    };
    let stock = Kubeadm::of(kubernetes).map(|kubeadm| kubeadm.stock_corefile(kubernetes, &domain.text));
    stock.is_some_and(|stock| lexer::same_words(&stock, corefile))
}

//! A push-only linked list. A node's first word links to the node before it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use foldhash::HashSet;

use crate::{
    Fault, Memory, Result, Word,
    memory::{seal, unseal, unseal_if_set, word},
};

/// The word that links to the newest node.
#[derive(Clone, Copy)]
pub(crate) struct List(pub usize);

impl List {
    /// The newest node. Relaxed, so it gives no right to read what the node's writer wrote.
    #[inline]
    pub fn newest<M: Memory>(self, memory: &M) -> Result<Option<usize>> {
        unseal_if_set(self.0, word(memory, self.0)?.load(Relaxed))
    }

    /// Publishes `node`, unless the newest node is no longer `after`.
    pub fn push_after<M: Memory>(
        self,
        memory: &M,
        after: Option<usize>,
        node: usize,
    ) -> Result<bool> {
        // The oldest node's link is sealed too, so a zeroed link is not taken for the end.
        word(memory, node)?.store(seal(node, after.unwrap_or(0)), Relaxed);
        let old = after.map_or(0, |after| seal(self.0, after));
        // Publishes the node. Later pushes continue the release sequence, so a reader that
        // acquires any of them sees this node whole as well.
        let pushed =
            word(memory, self.0)?.compare_exchange(old, seal(self.0, node), Release, Relaxed);
        Ok(pushed.is_ok())
    }

    /// Publishes `node`.
    pub fn push<M: Memory>(self, memory: &M, node: usize) -> Result<()> {
        while !self.push_after(memory, self.newest(memory)?, node)? {}
        Ok(())
    }

    /// Every node, oldest first.
    pub fn nodes<M: Memory>(self, memory: &M) -> Result<Vec<usize>> {
        // Pairs with the pushes.
        let mut node = unseal_if_set(self.0, word(memory, self.0)?.load(Acquire))?.unwrap_or(0);
        let mut nodes = Vec::new();
        let mut visited = HashSet::default();
        while node != 0 {
            if !visited.insert(node) {
                return Err(Fault::Damaged);
            }
            nodes.push(node);
            node = unseal(node, word(memory, node)?.load(Relaxed))?;
        }
        nodes.reverse();
        Ok(nodes)
    }
}

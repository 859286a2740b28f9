//! The Corefile checker in process: what one call costs, and how that grows with the file.

use std::hint::black_box;

use kcp_shared::corefile::{Context, Knowledge, check::check};
use kcp_tests::timing::side_by_side;

/// The plugins of the Corefile that kubeadm 1.34 writes.
pub const STOCK_PLUGINS: &str = "
    errors
    health {
       lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
    }
    prometheus :9153
    forward . /etc/resolv.conf {
       max_concurrent 1000
    }
    cache 30 {
       disable success cluster.local
       disable denial cluster.local
    }
    loop
    reload
    loadbalance
";
const SIZES: [usize; 4] = [1, 100, 1_000, 10_000];

pub fn in_process() {
    let knowledge = Knowledge::builtin();
    let context = Context::new(knowledge, knowledge.newest());
    // Every round checks the same number of blocks, in files of a different size.
    let blocks_a_round = SIZES[SIZES.len() - 1];
    let [mut a, mut b, mut c, mut d] = SIZES.map(|size| {
        let corefile: String = (0..size).map(|index| format!("z{index}.example:53 {{{STOCK_PLUGINS}}}\n")).collect();
        move || (0..blocks_a_round / size).for_each(|_| assert_eq!(check(black_box(&corefile), &context).findings, []))
    });
    println!("| Server blocks | One check | For each block |\n|---|---|---|");
    for (size, samples) in SIZES.into_iter().zip(side_by_side(30, [&mut a, &mut b, &mut c, &mut d])) {
        let each = samples.median() / blocks_a_round as u32;
        println!("| {size} | {:.1?} | {each:.1?} |", each * size as u32);
    }
}

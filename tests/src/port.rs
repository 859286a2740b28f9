//! Loopback ports that no other test, in this process or another, will take.

use std::fmt;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};

/// Below the range from which the kernel picks ports, so no outgoing connection takes one between
/// our check and the server's bind.
const FIRST: u32 = 20_000;
const COUNT: u32 = 4_000;

/// A free port, reserved by a file lock until dropped.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Self {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let locks = crate::tools::tools_folder().join("ports");
        fs::create_dir_all(&locks).expect("a folder for port locks");
        let start = std::process::id() % COUNT * 97;
        (0..COUNT)
            .find_map(|_| {
                let offset = (start + TRIED.fetch_add(1, Ordering::Relaxed)) % COUNT;
                let number = u16::try_from(FIRST + offset).ok()?;
                let lock = File::create(locks.join(number.to_string())).ok()?;
                lock.try_lock().ok()?;
                TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                Some(Self { number, _lock: lock })
            })
            .expect("a free loopback port")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

/// `127.0.0.1:PORT`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address().fmt(f)
    }
}

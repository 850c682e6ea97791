//! A TCP proxy on loopback that can hang without closing a connection.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, RwLock, RwLockWriteGuard};
use std::thread;

pub struct Proxy {
    pub port: u16,
    gate: Arc<RwLock<()>>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), gate: Arc::default() };
        let gate = Arc::clone(&proxy.gate);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) else { continue };
                let (client, server) = (Arc::new(client), Arc::new(server));
                for (from, to) in [(Arc::clone(&client), Arc::clone(&server)), (server, client)] {
                    let gate = Arc::clone(&gate);
                    thread::spawn(move || {
                        _ = pass_on(&from, &to, &gate);
                        to.shutdown(Shutdown::Both)
                    });
                }
            }
        });
        proxy
    }

    /// No byte passes until the guard is dropped. Then all that has waited does.
    pub fn hang(&self) -> RwLockWriteGuard<'_, ()> {
        self.gate.write().unwrap()
    }
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream, gate: &RwLock<()>) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut bytes = [0; 16 * 1024];
    loop {
        let count = from.read(&mut bytes)?;
        drop(gate.read());
        if count == 0 {
            return Ok(());
        }
        to.write_all(&bytes[..count])?;
    }
}

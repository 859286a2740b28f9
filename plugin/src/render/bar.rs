//! A progress bar on standard error, if that is a terminal.

use std::{cell::Cell, io::IsTerminal};

const WIDTH: usize = 30;

pub struct Bar {
    done: Cell<usize>,
    total: usize,
    noun: &'static str,
    is_shown: bool,
}

impl Bar {
    pub fn new(total: usize, noun: &'static str) -> Self {
        let bar = Self { done: Cell::new(0), total, noun, is_shown: total > 0 && std::io::stderr().is_terminal() };
        bar.draw();
        bar
    }

    pub fn advance(&self) {
        self.done.update(|done| done + 1);
        self.draw();
    }

    fn line(&self) -> String {
        let (done, total) = (self.done.get(), self.total);
        format!("[{:WIDTH$}] {done} of {total} {}", "#".repeat(WIDTH * done / total), self.noun)
    }

    fn draw(&self) {
        if self.is_shown {
            super::to_stderr(&format!("\r{}", self.line()));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.is_shown {
            super::to_stderr(&format!("\r{}\r", " ".repeat(self.line().len())));
        }
    }
}

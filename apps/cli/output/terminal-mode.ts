import { closeSync } from 'node:fs';
import { isatty } from 'node:tty';

/**
 * As it exits, Node gives the terminal the mode that it had when Node started. In `berth logs | less` that undoes the
 * pager's own change, and leaves either the pager or the shell without its keys. It spares descriptors that are closed.
 */
export function leaveTerminalModeToPager(): void {
  if (isatty(1)) return;
  const close = (): void => {
    for (const descriptor of [0, 2]) if (isatty(descriptor)) closeSync(descriptor);
  };
  // A crash is printed after the listeners have run.
  process.on('exit', close).on('uncaughtExceptionMonitor', () => process.off('exit', close));
}

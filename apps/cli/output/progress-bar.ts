import { SingleBar } from 'cli-progress';

const QUIET_MS = 300;

/** Shown on a terminal's standard error, for work that takes more than a moment. */
export class ProgressBar {
  private readonly bar: SingleBar;
  private readonly showAtMs = performance.now() + QUIET_MS;

  constructor(doing: string) {
    this.bar = new SingleBar({
      format: `${doing} [{bar}] {percentage}%`,
      clearOnComplete: true,
      barCompleteChar: '#',
      linewrap: true,
    });
  }

  advance(share: number): void {
    if (!this.bar.isActive && performance.now() > this.showAtMs) this.bar.start(1, share);
    this.bar.update(share);
  }

  stop(): void {
    this.bar.stop();
  }
}

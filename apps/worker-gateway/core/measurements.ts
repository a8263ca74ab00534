import { MEASURE_WITHIN_MS, type AttemptReading, type GatewayMessage, type NodeReadings } from '#contracts';
import type { Clock } from '#runtime';

/** Readers must not be able to fill the socket of a worker that has stalled. */
const MAX_UNANSWERED = 32;

type Answer = Omit<NodeReadings, 'node'>;

export const NO_ANSWER: Answer = { readings: [], silence: 'no-answer' };

/** Asks one worker what its attempts use, and matches its answers to the questions. */
export class Measurements {
  private requests = 0;
  private readonly unanswered = new Map<number, (readings: AttemptReading[]) => void>();

  constructor(
    private readonly clock: Clock,
    private readonly peer: { send(message: GatewayMessage): void },
    private readonly protocol: number,
  ) {}

  ask(attempts: string[]): Promise<Answer> {
    if (this.protocol === 1) return Promise.resolve({ readings: [], silence: 'old-worker' });
    if (this.unanswered.size >= MAX_UNANSWERED) return Promise.resolve(NO_ANSWER);
    const request = this.requests++;
    return new Promise((resolve) => {
      const settle = (answer: Answer): void => {
        cancel();
        this.unanswered.delete(request);
        resolve(answer);
      };
      const cancel = this.clock.after(MEASURE_WITHIN_MS, () => settle(NO_ANSWER));
      // A worker speaks only for the attempts that it was asked about, and once for each.
      const asked = new Set(attempts);
      this.unanswered.set(request, (readings) =>
        settle({ readings: readings.filter(({ attempt }) => asked.delete(attempt)) }),
      );
      this.peer.send({ type: 'measure', request, attempts });
    });
  }

  answered(request: number, readings: AttemptReading[]): void {
    this.unanswered.get(request)?.(readings);
  }
}

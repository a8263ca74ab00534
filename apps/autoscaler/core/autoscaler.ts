import type { Fleet } from '#domain/scaling';
import { Leadership } from '#runtime';
import { Planner } from './planner.js';
import type { AutoscalerPorts } from './ports.js';
import { Term } from './term.js';

/** One autoscaler process. It stands by, and follows nothing, while another leads. */
export class Autoscaler {
  private term: Term | undefined;
  private readonly leadership: Leadership;

  constructor(ports: AutoscalerPorts) {
    const planner = new Planner(ports.host.clock);
    this.leadership = new Leadership(ports.host, ports.store, async (head, ended) => {
      this.term = await Term.load(ports, planner, head);
      await this.term.run(ended).finally(() => (this.term = undefined));
    });
  }

  /** Present while it leads. */
  get fleet(): Fleet | undefined {
    return this.term?.journal.fleet;
  }

  start(): void {
    this.leadership.start();
  }

  stop(): Promise<void> {
    return this.leadership.stop();
  }
}

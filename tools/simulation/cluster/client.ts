import type { Input, OperationName, Reply, Result } from '#contracts';
import { familyOf } from '#contracts';
import { sleep } from '#runtime';
import type { Requests } from '../world/bus.js';
import { Process } from '../world/process.js';
import type { World } from '../world/world.js';
import { ADMIN_TOKEN } from './settings.js';

const RETRY_MS = 200;

export interface Receipt {
  name: OperationName;
  input: unknown;
  key: string;
  reply: Reply;
}

/** A user, who sends a command again under the same key until it has a final answer. */
export class Client {
  unanswered = 0;
  private keys = 0;
  private readonly process: Process;

  constructor(
    world: World,
    private readonly requests: Requests,
    private readonly answered: (receipt: Receipt) => void,
  ) {
    this.process = new Process(world, { name: 'client', skewMs: 0 });
  }

  async call<N extends OperationName>(
    name: N,
    input: Input<N>,
    token = ADMIN_TOKEN,
  ): Promise<Reply<Result<N>>> {
    const key = familyOf(name) === 'commands' ? `key-${++this.keys}` : undefined;
    this.unanswered++;
    for (; ; await sleep(this.process.host.clock, RETRY_MS)) {
      const reply = await this.requests.ask(this.process, name, { token, key, input });
      if (!reply.ok && reply.error.retryable) continue;
      this.unanswered--;
      if (key) this.answered({ name, input, key, reply });
      return reply as Reply<Result<N>>;
    }
  }
}

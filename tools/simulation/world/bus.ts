import { BerthError, type OperationName, type Reply, type Request } from '#contracts';
import type { Process } from './process.js';
import type { World } from './world.js';

const TIMEOUT_MS = 2000;

/** A message that is lost, repeated or overtaken as the weather has it. */
function send(world: World, from: Process, to: Process, deliver: () => void): void {
  const { random, weather } = world;
  if (world.cutOffMs(from.name, 'bus') || world.cutOffMs(to.name, 'bus') || random.chance(weather.lost))
    return;
  to.after(world.latencyMs(), deliver);
  if (random.chance(weather.repeated)) to.after(world.latencyMs(), deliver);
}

/** Publish and subscribe. Subscribers share a message, and must not change it. */
export class Subject<Message> {
  private readonly subscribers = new Set<{ process: Process; receive(message: Message): void }>();

  constructor(private readonly world: World) {}

  subscribe(process: Process, receive: (message: Message) => void, ended?: AbortSignal): void {
    const subscriber = { process, receive };
    const leave = (): boolean => this.subscribers.delete(subscriber);
    this.subscribers.add(subscriber);
    process.onExit.add(leave);
    ended?.addEventListener('abort', leave);
  }

  publish(from: Process, message: Message): void {
    for (const { process, receive } of this.subscribers)
      send(this.world, from, process, () => receive(message));
  }
}

export interface Responder {
  process: Process;
  handle(name: OperationName, request: Request): Promise<Reply>;
}

/** Request and reply. Any one of the processes that believe they lead gets a request. */
export class Requests {
  responders: Responder[] = [];

  constructor(private readonly world: World) {}

  serve(responder: Responder, ended: AbortSignal): void {
    const leave = (): void => {
      this.responders = this.responders.filter((other) => other !== responder);
    };
    this.responders.push(responder);
    responder.process.onExit.add(leave);
    ended.addEventListener('abort', leave);
  }

  /** Never rejects: without an answer in time, the reply is `unavailable`. */
  ask(from: Process, name: OperationName, request: Request): Promise<Reply> {
    const { world } = this;
    const responder = world.random.pick(this.responders);
    const body = JSON.stringify(request);
    return new Promise((resolve) => {
      const cancel = from.after(responder ? TIMEOUT_MS : 1, () => resolve(NO_ANSWER));
      const answer = (to: Responder, text: string): void =>
        send(world, to.process, from, () => {
          cancel();
          resolve(JSON.parse(text) as Reply);
        });
      if (responder)
        send(world, from, responder.process, () => {
          void responder
            .handle(name, JSON.parse(body) as Request)
            .then((reply) => answer(responder, JSON.stringify(reply)));
        });
    });
  }
}

const NO_ANSWER: Reply = { ok: false, error: new BerthError('unavailable', 'no answer came').toJSON() };

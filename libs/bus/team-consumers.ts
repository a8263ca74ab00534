import type { Msg } from 'nats';
import { z } from 'zod';
import { BerthError, parse, projectEvents, STREAMS, SUBJECTS, teamConsumer } from '#contracts';
import { TEAM_CONSUMER_SUBJECT, type Cancel } from '#runtime';
import type { Bus } from './bus.js';
import { decode } from './payload.js';
import { ask } from './ask.js';
import { JETSTREAM_TIMEOUT_MS } from './streams.js';

/** What a team may choose. Other fields are dropped. */
const teamConfig = z.object({
  durable_name: z.string(),
  filter_subject: z.string().optional(),
  deliver_subject: z.never('is not allowed: a team pulls its events').optional(),
  description: z.string().optional(),
  deliver_policy: z.string().optional(),
  opt_start_seq: z.number().optional(),
  opt_start_time: z.string().optional(),
  ack_policy: z.string().optional(),
  ack_wait: z.number().optional(),
  max_deliver: z.number().optional(),
  max_ack_pending: z.int().min(0).max(10_000).optional(),
  inactive_threshold: z.number().optional(),
});
const creation = z.object({ config: teamConfig });

/** Stands between a team and JetStream's "create consumer", and lets through only a pull consumer of its own events. */
export function serveTeamConsumers(bus: Bus): Cancel {
  const answer = async (message: Msg): Promise<void> => {
    const reply = await create(bus, message).catch((error: Error) => ({
      error: { code: error instanceof BerthError ? error.httpStatus : 500, description: error.message },
    }));
    if (message.reply) bus.notify(message.reply, reply as object);
  };
  return bus.subscribe(`${TEAM_CONSUMER_SUBJECT}.>`, (message) => void answer(message));
}

async function create(bus: Bus, message: Msg): Promise<unknown> {
  // The server put the project there, from the team's account.
  const [project = ''] = message.subject.slice(TEAM_CONSUMER_SUBJECT.length + 1).split('.');
  const name = teamConsumer(project);
  const { config } = parse(creation, decode(message, false));
  if (config.durable_name !== name) throw new BerthError('forbidden', `durable_name: must be ${name}`);
  const filter = config.filter_subject || projectEvents(project);
  const [kind, verb] = filter.slice(SUBJECTS.events.length + 1).split('.');
  if (filter !== `${SUBJECTS.events}.${kind}.${verb}.${project}`)
    throw new BerthError('forbidden', `filter_subject: must be ${projectEvents(project)}, or narrower`);
  const request = { stream_name: STREAMS.events, config: { ...config, filter_subject: filter } };
  return ask(bus, `$JS.API.CONSUMER.DURABLE.CREATE.${STREAMS.events}.${name}`, request, JETSTREAM_TIMEOUT_MS);
}

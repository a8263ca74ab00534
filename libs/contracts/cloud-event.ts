import { z } from 'zod';
import { count, sha256 } from './names.js';

export const CLOUD_EVENT_CONTENT_TYPE = 'application/cloudevents+json';
export const SEQUENCE_DIGITS = 16;

/** An event on the bus: CloudEvents 1.0, structured. It holds all that the stored text does. */
export const cloudEvent = z.object({
  specversion: z.literal('1.0'),
  id: sha256.describe("The event's hash in the chain."),
  source: z.string().describe('`/berth/ledger` or `/berth/autoscaler`.'),
  type: z.string(),
  time: z.iso.datetime(),
  datacontenttype: z.literal('application/json'),
  sequence: z.string().length(SEQUENCE_DIGITS).regex(/^\d+$/).describe('The position, padded with zeros.'),
  schemaversion: count,
  actor: z.string(),
  command: z.string().describe('The command that caused the event.'),
  commandkey: z.string().optional().describe("That command's idempotency key."),
  data: z.unknown().optional().describe('Absent if the message would be larger than NATS allows.'),
});
export type CloudEvent = z.infer<typeof cloudEvent>;

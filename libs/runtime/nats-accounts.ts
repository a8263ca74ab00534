import { z } from 'zod';
import {
  name,
  parse,
  projectEvents,
  projectName,
  STREAMS,
  SUBJECTS,
  TEAM_API_PREFIX,
  teamConsumer,
} from '#contracts';

const SERVICES_ACCOUNT = 'BERTH';

/** Where a team's requests to create its consumer arrive, followed by the project. */
export const TEAM_CONSUMER_SUBJECT = `${SUBJECTS.internal}.consumer`;

const login = z.strictObject({ user: name, password: z.string().min(1) });
const natsUsers = z
  .strictObject({ services: login, teams: z.array(login.extend({ project: projectName })) })
  .refine(({ teams }) => new Set(teams.map((team) => team.project)).size === teams.length, {
    path: ['teams'],
    message: 'must not name a project twice',
  })
  .refine(
    ({ services, teams }) => new Set([services, ...teams].map(({ user }) => user)).size > teams.length,
    {
      path: ['teams'],
      message: 'must not name a user twice',
    },
  );
export type NatsUsers = z.input<typeof natsUsers>;
export type NatsTeam = NatsUsers['teams'][number];

/** A subject that a team publishes on, and what it becomes in the services' account. */
interface ServiceImport {
  local: string;
  remote: string;
  /** Answered by many messages. */
  streamed?: boolean;
}

const REQUESTS = [`${SUBJECTS.commands}.>`, `${SUBJECTS.queries}.>`].map((local) => ({
  local,
  remote: local,
}));

/**
 * Both formats: the second, which `js_ack_fc_v2` turns on, puts a domain and an account's hash first. Their lengths
 * keep them apart. Were the second open-ended, those two tokens could name another team's consumer in the first.
 * Flow control has the same two formats, but only push consumers use it, and a team has none.
 */
function ackSubjects(consumer: string): string[] {
  return [`$JS.ACK.${consumer}.*.*.*.*.*`, `$JS.ACK.*.*.${consumer}.*.*.*.*.>`];
}

function consumerImports(project: string): ServiceImport[] {
  const consumer = `${STREAMS.events}.${teamConsumer(project)}`;
  const api = (verb: string): ServiceImport => ({
    local: `${TEAM_API_PREFIX}.CONSUMER.${verb}.${consumer}`,
    remote: `$JS.API.CONSUMER.${verb}.${consumer}`,
  });
  // A consumer's filter and deliver subject are in the request's body, where no permission reaches. gcs checks them.
  const creation = (verb: string): ServiceImport => ({
    local: `${TEAM_API_PREFIX}.CONSUMER.${verb}.>`,
    remote: `${TEAM_CONSUMER_SUBJECT}.${project}.${verb}.>`,
  });
  return [
    creation('CREATE'),
    creation('DURABLE'),
    api('INFO'),
    api('DELETE'),
    { ...api('MSG.NEXT'), streamed: true },
    ...ackSubjects(consumer).map((local) => ({ local, remote: local })),
  ];
}

function teamAccount({ project, user, password }: NatsTeam): object {
  const serviceImports = [...REQUESTS, ...consumerImports(project)];
  const permissions = {
    publish: { allow: serviceImports.map(({ local }) => local) },
    subscribe: { allow: ['_INBOX.>', projectEvents(project)] },
  };
  return {
    users: [{ user, password, permissions }],
    imports: [
      { stream: { account: SERVICES_ACCOUNT, subject: projectEvents(project) } },
      ...serviceImports.map(({ local, remote }) => ({
        service: { account: SERVICES_ACCOUNT, subject: remote },
        to: local,
      })),
    ],
  };
}

/**
 * The `accounts` block of a nats-server's configuration.
 *
 * Permissions within one account would not do. NATS does not check a request's reply subject, so a team could
 * have JetStream answer onto an event's subject. From an account of its own, replies can only go back there.
 */
export function natsAccounts(users: NatsUsers): Record<string, object> {
  const { services, teams } = parse(natsUsers, users);
  const serviceImports: ServiceImport[] = [
    ...REQUESTS,
    ...teams.flatMap(({ project }) => consumerImports(project)),
  ];
  const exports = [
    { stream: `${SUBJECTS.events}.>` },
    ...serviceImports.map(({ remote, streamed }) => ({
      service: remote,
      response_type: streamed ? 'stream' : 'singleton',
    })),
  ];
  return {
    [SERVICES_ACCOUNT]: { jetstream: 'enabled', users: [services], ...(teams.length > 0 && { exports }) },
    ...Object.fromEntries(teams.map((team) => [`TEAM_${team.project}`, teamAccount(team)])),
  };
}

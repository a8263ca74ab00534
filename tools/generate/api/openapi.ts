import { BYTES_PATH, familyOf, formatBytes, formatDuration, LIMITS, pathOf } from '#contracts';
import {
  byteOperations,
  definitionName,
  INPUT_SUFFIX,
  publicOperations,
  refTo,
  successOf,
  type Schema,
} from './schemas.js';

const json = (schema: Schema): object => ({ content: { 'application/json': { schema } } });
const refused = { $ref: '#/components/responses/Refusal' };

function upload(type: string, about: { operationId: string; summary: string; description: string }): object {
  return {
    put: {
      ...about,
      tags: ['commands'],
      parameters: [
        {
          name: 'digest',
          in: 'path',
          required: true,
          description: 'The SHA-256 of the body.',
          schema: { type: 'string', pattern: '^[0-9a-f]{64}$' },
        },
      ],
      requestBody: { required: true, content: { [type]: {} } },
      responses: {
        200: { description: 'Stored.', ...json(successOf({ type: 'object' })) },
        default: refused,
      },
    },
  };
}

const uploads = {
  '/v1/workdirs/{digest}': upload('application/gzip', {
    operationId: 'WorkdirUpload',
    summary: "Store a folder, so that a job's `workdir` can name its digest.",
    description: `A .tar.gz of at most ${formatBytes(LIMITS.workdirBytes)}. Needs the role submitter.`,
  }),
  '/v1/parameters/{digest}': upload('application/jsonl', {
    operationId: 'ParametersUpload',
    summary: "Store a sweep's table, so that a job's `parameters` can name its digest.",
    description:
      'Lines that each hold a JSON array of strings: the names of the columns, and then the rows. ' +
      `At most ${formatBytes(LIMITS.parametersBytes)}. Needs the role submitter.`,
  }),
};

/** OpenAPI cannot describe a packet, so the schema of its JSON is named beside it. */
function packet(definition: string): object {
  return {
    description: `A packet: the length of its JSON in four bytes, big-endian; that JSON, a ${definition}; and then any bytes.`,
    content: { 'application/octet-stream': { 'x-json-schema': refTo(definition) } },
  };
}

const bytePaths = byteOperations.map(([name, { summary, access }]) => [
  `${BYTES_PATH}/${name}`,
  {
    post: {
      operationId: definitionName(name, ''),
      tags: ['bytes'],
      summary,
      description: `Needs the role ${access}.`,
      requestBody: { required: true, ...packet(definitionName(name, INPUT_SUFFIX)) },
      responses: { 200: packet(definitionName(name, 'Result')), default: refused },
    },
  },
]);

export function openApi(): object {
  const paths = publicOperations.map(([name, { summary, access }]) => [
    pathOf(name),
    {
      post: {
        operationId: definitionName(name, ''),
        tags: [familyOf(name)],
        summary,
        description: `Needs the role ${access}.`,
        ...(familyOf(name) === 'commands' && {
          parameters: [{ $ref: '#/components/parameters/IdempotencyKey' }],
        }),
        requestBody: { required: true, ...json(refTo(definitionName(name, INPUT_SUFFIX))) },
        responses: {
          200: { description: 'Done.', ...json(successOf(refTo(definitionName(name, 'Result')))) },
          default: refused,
        },
      },
    },
  ]);
  return {
    openapi: '3.1.0',
    info: {
      title: 'Berth',
      version: '1',
      description: 'The commands and queries of a Berth cluster, over HTTP.',
    },
    security: [{ token: [] }],
    paths: { ...Object.fromEntries([...paths, ...bytePaths]), ...uploads },
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      parameters: {
        IdempotencyKey: {
          name: 'Idempotency-Key',
          in: 'header',
          description: `A command sent again with this key within ${formatDuration(LIMITS.idempotencyWindowMs)} acts once.`,
          schema: { type: 'string', minLength: 1, maxLength: 128 },
        },
      },
      responses: {
        Refusal: {
          description: 'Refused. When `error.retryable` is true (429, 503), send it again with the same key.',
          ...json(refTo('Refusal')),
        },
      },
    },
  };
}

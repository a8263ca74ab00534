import type { Generated } from '../generator.js';
import { asyncApi } from './asyncapi.js';
import { openApi } from './openapi.js';
import { definitions } from './schemas.js';

export function apiDocuments(): Generated[] {
  const schemas = {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'Berth',
    definitions: definitions(),
  };
  return Object.entries({ schemas, openapi: openApi(), asyncapi: asyncApi() }).map(([name, document]) => ({
    path: `api/${name}.json`,
    text: JSON.stringify(document),
  }));
}

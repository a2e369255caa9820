// Needs: @faker-js/faker@10.6.0 (fake data)
const { faker } = require('@faker-js/faker/locale/en');

exports.main = () => ({ uuid: faker.string.uuid(), password: faker.internet.password({ length: 24 }), words: faker.lorem.words(12) });

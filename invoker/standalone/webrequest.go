package standalone

import (
	"encoding/base64"
	"errors"
	"maps"
	"mime"
	"net/url"
	"slices"
	"strings"

	"fireworks/internal/whisk"
)

// reservedParams tell a web action about the request, so the caller may not set them.
var reservedParams = []string{"__ow_method", "__ow_headers", "__ow_path", "__ow_user", "__ow_query", "__ow_body"}

const formType = "application/x-www-form-urlencoded"

// A mediaType is a parsed Content-Type.
type mediaType struct {
	name   string
	params map[string]string
}

func parseMediaType(header string) (mediaType, bool) {
	name, params, err := mime.ParseMediaType(header)
	return mediaType{name, params}, err == nil && strings.Contains(name, "/")
}

func (m mediaType) isJSON() bool {
	return m.name == "application/json" || strings.HasSuffix(m.name, "+json")
}

// textTypes are those outside text/ that OpenWhisk's HTTP library knows as text.
var textTypes = strings.Fields(`application/atom+xml application/base64 application/javascript application/json
	application/json-patch+json application/merge-patch+json application/problem+json application/rss+xml
	application/soap+xml application/vnd.api+json application/vnd.google-earth.kml+xml application/x-latex
	application/x-tex application/x-texinfo application/x-vrml application/xhtml+xml application/xml
	application/xml-dtd ` + formType)

// isText reports whether bodies of this type pass to and from an action as they are. Others pass in base64.
func (m mediaType) isText() bool {
	kind, _, _ := strings.Cut(m.name, "/")
	return kind == "text" || slices.Contains(textTypes, m.name) ||
		kind == "application" && m.params["charset"] != "" && m.name != "application/octet-stream"
}

// webParams turns a request into an action's parameters.
func (c *call) webParams(t *target, body []byte, path string, caller user) (whisk.KeyValues, error) {
	params := whisk.KeyValues{}.With("__ow_method", strings.ToLower(c.request.Method)).With("__ow_headers", c.headers()).With("__ow_path", path)
	if caller.namespace != "" {
		params = params.With("__ow_user", caller.namespace)
	}
	media, _ := parseMediaType(c.request.Header.Get("Content-Type"))
	if t.marked("raw-http") {
		return params.With("__ow_query", c.request.URL.RawQuery).With("__ow_body", opaqueBody(media, body)), nil
	}

	query, err := parseForm(c.request.URL.RawQuery, "")
	if err != nil {
		return nil, badRequest("The query was malformed:\n%v", err)
	}
	if media.isJSON() {
		if body, err = jsonText(body); err != nil {
			return nil, err
		}
	}
	var members whisk.KeyValues
	switch {
	case len(body) == 0:
	case media.isJSON():
		if members, err = whisk.ParseObject(body); errors.Is(err, whisk.ErrNotObject) {
			params, err = append(params, whisk.KeyValue{Key: "__ow_body", Value: body}), nil
		}
	case media.name == formType:
		members, err = parseForm(string(withoutMark(body)), media.params["charset"])
	default:
		params = params.With("__ow_body", opaqueBody(media, body))
	}
	if err != nil {
		return nil, malformed(err)
	}
	sent := slices.Concat(query, members)
	if slices.ContainsFunc(sent, func(param whisk.KeyValue) bool { return slices.Contains(reservedParams, param.Key) }) {
		return nil, errReserved
	}
	return slices.Concat(params, sent), t.checkFinal(sent)
}

// opaqueBody is a body that is not taken apart. OpenWhisk counts JSON as binary here.
func opaqueBody(media mediaType, body []byte) string {
	if media.isText() && media.name != "application/json" {
		return string(body)
	}
	return base64.StdEncoding.EncodeToString(body)
}

// parseForm gives each key its last value, as text.
func parseForm(text, charset string) (params whisk.KeyValues, err error) {
	// net/url refuses a semicolon, which was once a separator.
	values, err := url.ParseQuery(strings.ReplaceAll(text, ";", "%3B"))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value, _ := whisk.Marshal(toUTF8(values[key][len(values[key])-1], charset)) // Every string can be encoded.
		params = append(params, whisk.KeyValue{Key: toUTF8(key, charset), Value: value})
	}
	return params, err
}

// toUTF8 knows ISO-8859-1, in which Java's HTTP clients send forms. It takes all else for UTF-8.
func toUTF8(text, charset string) string {
	if !strings.EqualFold(charset, "ISO-8859-1") {
		// Bad bytes are replaced now, so that a key is checked as the action will see it.
		return string([]rune(text))
	}
	letters := make([]rune, len(text))
	for i, b := range []byte(text) {
		letters[i] = rune(b)
	}
	return string(letters)
}
